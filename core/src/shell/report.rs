//! Turns a finished run into the tool's result.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::capture::Output;
use super::compress;
use super::process::{Ending, Finished};
use crate::Content;

pub(super) struct Report<'a> {
    pub(super) command: &'a str,
    pub(super) timeout: Duration,
    pub(super) compress: bool,
    pub(super) max_output_bytes: usize,
}

impl Report<'_> {
    /// The result in its wire form. `keep` stores a stream that was shortened, and gives its URI.
    pub(super) fn write(&self, run: Finished, mut keep: impl FnMut(Output) -> String) -> Value {
        let exit_code = run.ending.exit_code();
        let outputs = [run.stdout, run.stderr];
        let whole = outputs.each_ref().map(Output::text);
        let wanted = if self.compress {
            compress::compress(self.command, exit_code, [&whole[0], &whole[1]])
        } else {
            whole.clone()
        };
        let limits = share(self.max_output_bytes, wanted.each_ref().map(String::len));

        let mut text = self.headline(run.ending);
        if run.stopped_jobs {
            text.push_str("Its background jobs were stopped.\n");
        }
        // Some clients show a model only the structured result, so it holds the streams as well.
        let mut data = json!({"exit_code": exit_code, "timed_out": run.ending == Ending::TimedOut, "truncated": false});
        let (mut links, mut uris) = (Vec::new(), Vec::new());
        for (index, (output, wanted)) in outputs.into_iter().zip(wanted).enumerate() {
            let (name, limit) = (["stdout", "stderr"][index], limits[index]);
            let truncated = wanted.len() > limit || !output.is_whole();
            let shown = match wanted.len() > limit {
                false => wanted,
                true if self.compress => compress::cut(&wanted, limit, &output),
                true => output.ends(limit),
            };
            if truncated || shown != whole[index] {
                let how = if truncated { "truncated" } else { "compressed" };
                let rest = if output.is_whole() { "in full" } else { "more" };
                let uri = keep(output);
                text.push_str(&format!("[{name}, {how}; {rest} at {uri}]\n"));
                links.push(Content::link(&uri, name));
                uris.push(uri);
            } else if !shown.is_empty() {
                text.push_str(&format!("[{name}]\n"));
            }
            text.push_str(&shown);
            if !text.ends_with('\n') {
                text.push('\n');
            }
            data[name] = shown.into();
            if truncated {
                data["truncated"] = true.into();
            }
        }
        if !uris.is_empty() {
            data["full_output"] = uris.into();
        }
        links.insert(0, Content::text(text));
        json!({"content": links, "structuredContent": data, "isError": exit_code != 0})
    }

    fn headline(&self, ending: Ending) -> String {
        let cause = match ending {
            Ending::Exited(_) | Ending::Cancelled => String::new(),
            Ending::Signalled(number) => {
                format!(": killed by {}", Signal::try_from(number).map_or("a signal", Signal::as_str))
            }
            Ending::TimedOut => format!(": timed out after {} s and was killed", self.timeout.as_secs_f64()),
        };
        format!("Exit code {}{cause}\n", ending.exit_code())
    }
}

/// Each stream may have half of `limit`, and whatever the other leaves.
fn share(limit: usize, [first, second]: [usize; 2]) -> [usize; 2] {
    let for_first = first.min(limit - second.min(limit / 2));
    [for_first, limit - for_first]
}
