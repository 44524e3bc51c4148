//! The way of one call: check the command, ask the validator, run it, report.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

use super::allow::AllowList;
use super::environment::Environment;
use super::history::History;
use super::options::{ShellOptions, resolve_directory};
use super::process::Process;
use super::report::Report;
use crate::{Call, Context, Fault, Handler, Json, LogLevel, Logger, Outcome, Output, invoke};

/// Half of what Linux takes in one argument, which leaves room for the checked form's quoting.
const MAX_COMMAND_BYTES: usize = 64 << 10;

pub(super) struct Runner {
    pub(super) options: ShellOptions,
    pub(super) list: Option<AllowList>,
    pub(super) directory: PathBuf,
    pub(super) history: Arc<History>,
    environment: Environment,
    validator: Option<Box<dyn Handler>>,
    slots: Semaphore,
    logger: Logger,
}

#[derive(Deserialize)]
struct Arguments {
    command: String,
    working_directory: Option<PathBuf>,
    timeout: Option<f64>,
    compress: Option<bool>,
}

/// A call that has passed the server's own checks.
struct Job {
    command: String,
    script: String,
    directory: PathBuf,
    timeout: Duration,
    compress: bool,
}

/// Not made with `handler`, which drops its future on cancellation: a command gets SIGTERM before SIGKILL.
pub(super) struct Run(pub(super) Arc<Runner>);

impl Handler for Run {
    fn call(&self, call: Call) {
        let runner = self.0.clone();
        call.runtime().clone().spawn(async move {
            let outcome = runner.run(call.context().clone()).await;
            call.finish(outcome);
        });
    }
}

fn refusal(reason: impl std::fmt::Display) -> Fault {
    Fault::message(format!("Refused, and nothing was run: {reason}"))
}

impl Runner {
    pub(super) fn new(
        options: ShellOptions,
        validator: Option<Box<dyn Handler>>,
        logger: Logger,
    ) -> Result<Self, String> {
        options.check(validator.is_some())?;
        let directory =
            resolve_directory(Path::new(""), options.working_directory.as_deref().unwrap_or(Path::new(".")))?;
        Ok(Self {
            list: options.allowed_commands.as_deref().map(|entries| AllowList::new(entries, &directory)).transpose()?,
            directory,
            history: Arc::new(History::new(&options.tool_name)),
            environment: Environment::capture(&options.pass_env)?,
            slots: Semaphore::new(options.max_concurrent),
            options,
            validator,
            logger,
        })
    }

    async fn run(self: Arc<Self>, call: Context) -> Result<Output, Fault> {
        let (job, _slot) = tokio::select! {
            biased;
            () = call.cancelled() => return Ok(Output::Empty),
            admitted = self.admit(&call) => admitted?,
        };
        let (runner, script, directory) = (self.clone(), job.script, job.directory);
        let process = spawn_blocking(move || Process::start(&script, &directory, &runner.environment)).await?;
        let process = process.map_err(|error| Fault::message(format!("The command could not be started: {error}")))?;
        let progress = |elapsed: Duration, bytes| {
            let message = format!("Running for {} s, with {bytes} bytes of output", elapsed.as_secs());
            call.report_progress(elapsed.as_secs() as f64, None, Some(&message));
        };
        let finished = process.finish(job.timeout, call.cancelled(), progress).await?;
        if call.is_cancelled() {
            return Ok(Output::Empty);
        }
        let runner = self.clone();
        let result = spawn_blocking(move || {
            let max_output_bytes = runner.options.max_output_bytes;
            let report =
                Report { command: &job.command, timeout: job.timeout, compress: job.compress, max_output_bytes };
            Json::from(&report.write(finished, |output| runner.history.keep(output, &call)))
        });
        Ok(Output::Full(result.await?))
    }

    async fn admit(self: &Arc<Self>, call: &Context) -> Result<(Job, SemaphorePermit<'_>), Fault> {
        let (runner, arguments) = (self.clone(), Arguments::deserialize(call.arguments())?);
        let job = spawn_blocking(move || runner.check(arguments)).await?.map_err(refusal)?;
        if let Some(validator) = &self.validator {
            self.validate(validator.as_ref(), &job, call).await.map_err(refusal)?;
        }
        Ok((job, self.slots.acquire().await?))
    }

    fn check(&self, arguments: Arguments) -> Result<Job, String> {
        let Arguments { command, working_directory, timeout, compress } = arguments;
        let timeout = timeout.unwrap_or(self.options.usual_seconds()).min(self.options.most_seconds());
        if timeout <= 0.0 {
            return Err("timeout must be more than 0 seconds.".into());
        } else if command.trim().is_empty() {
            return Err("the command is empty.".into());
        } else if command.len() > MAX_COMMAND_BYTES {
            return Err(format!("the command is longer than {MAX_COMMAND_BYTES} bytes. Split it."));
        } else if command.contains('\0') {
            return Err("the command contains a NUL character. Remove it.".into());
        }
        let directory = resolve_directory(&self.directory, &working_directory.unwrap_or_default())?;
        let script = match &self.list {
            Some(list) => list.check(&command, &self.environment, directory != self.directory)?,
            None => command.clone(),
        };
        let (timeout, compress) = (Duration::from_secs_f64(timeout), compress.unwrap_or(self.options.compress));
        Ok(Job { command, script, directory, timeout, compress })
    }

    async fn validate(&self, validator: &dyn Handler, job: &Job, call: &Context) -> Result<(), String> {
        let directory = job.directory.to_str().ok_or("the working directory's real path is not UTF-8.")?;
        let arguments = json!({"command": job.command, "working_directory": directory});
        let verdict = invoke(validator, "validator", arguments, call.host_tag(), call.runtime());
        let verdict = tokio::time::timeout(Duration::from_secs_f64(self.options.most_seconds()), verdict).await;
        match verdict.map_err(|_| "the server's validator did not answer in time.")? {
            Outcome::Complete(Output::Data(data)) if data.as_str().trim() == "true" => Ok(()),
            Outcome::Complete(Output::Text(reason)) | Outcome::ToolError(reason) if !reason.is_empty() => Err(reason),
            Outcome::Failed(failure) => {
                let reference = failure.reference();
                let line = format!("refused a command, as the validator failed ({reference}): {:?}", failure.text());
                self.logger.log(LogLevel::Error, &line);
                Err(format!("the server's validator failed (reference {reference})."))
            }
            _ => Err("the server's validator did not approve it.".into()),
        }
    }
}
