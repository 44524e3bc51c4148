//! The arguments that name a server and say how to reach it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::{Host, Problem};
use crate::client::{ClientOptions, Mode, Program, Target};
use crate::http_client::quoted_url;
use crate::util::net::is_loopback;
use crate::{LogLevel, Object};

const UNSAFE_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Args)]
pub(super) struct TargetArguments {
    /// A URL, a .py file, or a command line in quotes
    target: String,

    /// Print JSON, for scripts
    #[arg(long)]
    pub(super) json: bool,

    /// How long to wait for each answer. When given, it also bounds a task [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub(super) timeout: Option<Duration>,

    /// auto, modern, legacy, sse, or the date of a revision
    #[arg(long, default_value = "auto")]
    mode: Mode,

    /// An HTTP header for every request
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// A bearer token. Other users can see a command line, so prefer --token-file
    #[arg(long, allow_hyphen_values = true)]
    token: Option<String>,

    /// A file that holds a bearer token
    #[arg(long, value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,

    /// A folder to name when the server asks for roots
    #[arg(long, value_name = "DIR")]
    root: Vec<PathBuf>,

    /// Show the server's log messages of this level and above
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<LogLevel>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.trim().trim_end_matches('s').parse().ok().and_then(|n| Duration::try_from_secs_f64(n).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds, more than 0")
}

impl TargetArguments {
    pub(super) fn options(&self) -> Result<ClientOptions, Problem> {
        let header = |text: &String| text.split_once(':').map(|(name, value)| (name.into(), value.into()));
        let headers = self.header.iter().map(header).collect::<Option<_>>();
        let unreadable = |path: &Path, error| Problem::Usage(format!("cannot read {path:?}: {error}"));
        let token = match &self.token_file {
            Some(file) => Some(std::fs::read_to_string(file).map_err(|error| unreadable(file, error))?),
            None => self.token.clone(),
        };
        let root = |path: &PathBuf| {
            let path = path.canonicalize().map_err(|error| unreadable(path, error))?;
            let uri = format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), UNSAFE_IN_PATH));
            Ok(Object::from_iter([("uri".into(), uri.into())]))
        };
        let roots = self.root.iter().map(root).collect::<Result<Vec<_>, Problem>>()?;
        let defaults = ClientOptions::default();
        Ok(ClientOptions {
            mode: self.mode,
            headers: headers.ok_or_else(|| Problem::Usage("--header takes 'Name: value'".into()))?,
            token: token.map(|token| token.trim_start_matches('\u{feff}').into()),
            timeout: self.timeout.unwrap_or(defaults.timeout),
            elicitation: true,
            sampling: true,
            roots: Some(roots).filter(|roots| !roots.is_empty()),
            log_level: self.log_level,
            ..defaults
        })
    }

    pub(super) fn target(&self, host: &Host) -> Result<Target, Problem> {
        let text = self.target.trim();
        let is_one_word = !text.contains(char::is_whitespace);
        let program = |command, env| Target::Program(Program { command, env, cwd: None, capture_stderr: true });
        if is_one_word && text.contains("://") {
            return Ok(Target::Url(text.into()));
        }
        let file = text.rsplit_once(':').map(|(file, _)| file).filter(|file| file.ends_with(".py")).unwrap_or(text);
        if file.ends_with(".py") && (is_one_word || Path::new(file).is_file()) {
            return Ok(program(python_command(text, file, host)?, Vec::new()));
        }
        if text.contains('/') && Path::new(text).is_file() {
            return Ok(program(vec![text.into()], Vec::new()));
        }
        if is_one_word && let Some(url) = url_without_scheme(text) {
            return url.map(Target::Url);
        }
        let first_word = text.split_whitespace().next().filter(|word| assignment(word).is_none());
        if first_word.is_some_and(|word| word.contains(':') && !Path::new(word).is_file()) && text.contains('@') {
            // A mistyped URL with a password, which the complaint about an unknown program would show.
            return Ok(Target::Url(text.into()));
        }
        let unclosed = || Problem::Usage(format!("{} has a quote that is not closed", quoted_url(text)));
        let words = shlex::split(text).ok_or_else(unclosed)?;
        let env: Vec<_> = words.iter().map_while(|word| assignment(word)).collect();
        Ok(program(words[env.len()..].iter().map(|word| with_home(word)).collect(), env))
    }
}

/// A file that uses Ferrule need not call `run`, so `ferrule serve` imports it. Any other runs as a script.
fn python_command(target: &str, file: &str, host: &Host) -> Result<Vec<OsString>, Problem> {
    let source = std::fs::read(file).map_err(|error| Problem::Usage(format!("cannot read {file:?}: {error}")))?;
    let source = String::from_utf8_lossy(&source);
    let uses_ferrule = target != file || source.contains("import ferrule") || source.contains("from ferrule");
    let python = host.python.clone().map_or_else(|| "python3".into(), OsString::from);
    let words: &[&str] = if uses_ferrule { &["-m", "ferrule", "serve", "--", target] } else { &["--", file] };
    Ok([python].into_iter().chain(words.iter().map(OsString::from)).collect())
}

/// Reads `localhost:8000/mcp`. For another machine the scheme is not guessed, as it decides whether a token is safe.
fn url_without_scheme(text: &str) -> Option<Result<String, Problem>> {
    let (name, port) = text.split('/').next()?.rsplit_once(':')?;
    port.parse::<u16>().ok()?;
    Some(if is_loopback(name) {
        Ok(format!("http://{text}"))
    } else {
        Err(Problem::Usage(format!("{} needs http:// or https://", quoted_url(text))))
    })
}

fn assignment(word: &str) -> Option<(OsString, OsString)> {
    let (name, value) = word.split_once('=')?;
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then(|| (name.into(), with_home(value)))
}

/// The quotes around a command line keep the user's shell from doing this.
fn with_home(word: &str) -> OsString {
    word.strip_prefix("~/").zip(std::env::home_dir()).map_or_else(|| word.into(), |(rest, home)| home.join(rest).into())
}
