//! The metrics in Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use super::calls::{BOUNDS, CallCounters, Ending};
use crate::auth;
use crate::handler::{Caller, Kind};
use crate::server::registry::EntryKind;
use crate::server::shared::Shared;

/// The metrics of the limits, and of the entries that `caller` may see.
pub(crate) fn render(shared: &Shared, caller: &Caller) -> String {
    let entries = EntryKind::ALL.into_iter().flat_map(|kind| shared.registry.collection(kind).all());
    let shown = entries.filter(|entry| auth::permits(caller, &entry.scopes)).filter_map(|entry| {
        let counters = entry.counters.clone()?;
        // A server can have very many resources, most of which nobody reads.
        let is_shown = entry.kind == Kind::Tool || counters.endings.iter().any(|count| read(count) > 0);
        is_shown.then(|| (format!(r#"kind="{}",name="{}""#, entry.kind.as_str(), escaped(&entry.key)), counters))
    });
    let (shown, mut text): (Vec<_>, _) = (shown.collect(), String::new());

    let mut calls = Family::begin(&mut text, "ferrule_calls_total", "counter", "Calls that have ended.");
    for (labels, counters) in &shown {
        for (outcome, count) in Ending::NAMES.iter().zip(&counters.endings) {
            calls.sample("", format_args!(r#"{labels},outcome="{outcome}""#), read(count));
        }
    }
    let mut durations = Family::begin(&mut text, "ferrule_call_duration_seconds", "histogram", "How long calls took.");
    shown.iter().for_each(|(labels, counters)| durations.histogram(labels, counters));

    shared.usage.read(|limits| {
        let label = |name: &str| format!(r#"limit="{}""#, escaped(name));
        let measured = || limits.iter().filter_map(|(name, limit)| Some((label(name), limit.most?, limit)));
        let mut settings = Family::begin(&mut text, "ferrule_limit_max", "gauge", "What each limit is set to.");
        measured().for_each(|(label, most, _)| settings.sample("", label, most));
        let mut used = Family::begin(&mut text, "ferrule_limit_used", "gauge", "How much of each limit is in use.");
        measured().for_each(|(label, _, limit)| used.sample("", label, limit.used()));
        let mut refusals = Family::begin(&mut text, "ferrule_limit_refusals_total", "counter", "Refused requests.");
        limits.iter().for_each(|(name, limit)| refusals.sample("", label(name), limit.refusals));
    });
    text
}

fn read(count: &AtomicU64) -> u64 {
    count.load(Ordering::Relaxed)
}

fn escaped(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

struct Family<'a> {
    text: &'a mut String,
    name: &'static str,
}

impl<'a> Family<'a> {
    fn begin(text: &'a mut String, name: &'static str, kind: &str, help: &str) -> Self {
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        Self { text, name }
    }

    fn sample(&mut self, suffix: &str, labels: impl Display, value: impl Display) {
        let _ = writeln!(self.text, "{}{suffix}{{{labels}}} {value}", self.name);
    }

    fn histogram(&mut self, labels: &str, counters: &CallCounters) {
        let bounds = BOUNDS.iter().map(|micros| (*micros as f64 / 1e6).to_string()).chain(["+Inf".into()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(&counters.buckets) {
            total += read(count);
            self.sample("_bucket", format_args!(r#"{labels},le="{bound}""#), total);
        }
        self.sample("_sum", labels, read(&counters.nanoseconds) as f64 / 1e9);
        self.sample("_count", labels, total);
    }
}
