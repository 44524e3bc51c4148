//! The way of one call: check the command, ask the validator, run it, report.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::allow::AllowList;
use super::capture::{self, Capture};
use super::history::History;
use super::interpreter::Interpreter;
use super::jobs::Jobs;
use super::options::{ShellOptions, resolve_directory};
use super::process::{Exit, Process};
use super::report::Report;
use crate::{Call, Context, Fault, Handler, Json, LogLevel, Logger, Outcome, Output, invoke};

/// Half of what Linux takes in one argument, which leaves room for the checked form's quoting.
const MAX_COMMAND_BYTES: usize = 64 << 10;
/// How long a call waits for a job's new output, unless it says otherwise.
pub(super) const USUAL_WAIT_SECONDS: f64 = 5.0;

pub(super) struct Runner {
    pub(super) options: ShellOptions,
    pub(super) list: Option<AllowList>,
    pub(super) directory: PathBuf,
    pub(super) history: Arc<History>,
    pub(super) interpreter: Interpreter,
    validator: Option<Box<dyn Handler>>,
    slots: Semaphore,
    jobs: Jobs,
    logger: Logger,
}

#[derive(Deserialize)]
struct Arguments {
    command: Option<String>,
    working_directory: Option<PathBuf>,
    timeout: Option<f64>,
    compress: Option<bool>,
    background: Option<bool>,
    job: Option<String>,
    stop: Option<bool>,
}

/// A command that has passed the server's own checks.
#[derive(Clone)]
pub(super) struct Invocation {
    pub(super) command: String,
    script: String,
    pub(super) directory: PathBuf,
    pub(super) timeout: Duration,
    pub(super) compress: bool,
}

/// Not made with `handler`, which drops its future on cancellation: a command gets SIGTERM before SIGKILL.
pub(super) struct Run(pub(super) Arc<Runner>);

impl Handler for Run {
    fn call(&self, call: Call) {
        let runner = self.0.clone();
        call.runtime().clone().spawn(async move {
            let outcome = runner.answer(call.context().clone()).await;
            call.finish(outcome);
        });
    }
}

fn refusal(reason: impl std::fmt::Display) -> Fault {
    Fault::message(format!("Refused, and nothing was run: {reason}"))
}

/// `None` if the call is cancelled first.
async fn unless_cancelled<T>(call: &Context, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = call.cancelled() => None,
        done = work => Some(done),
    }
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
        let list =
            options.allowed_commands.as_deref().map(|entries| AllowList::new(entries, &directory)).transpose()?;
        let interpreter = Interpreter::new(&options, &directory, &logger)?;
        for entry in list.iter().flat_map(|list| list.without_program(&interpreter.environment)) {
            logger.log(LogLevel::Warning, &format!("the allow-list has {entry:?}, but there is no such program"));
        }
        Ok(Self {
            list,
            directory,
            history: Arc::new(History::new(&options.tool_name)),
            interpreter,
            slots: Semaphore::new(options.max_concurrent),
            jobs: Jobs::new(options.max_jobs),
            options,
            validator,
            logger,
        })
    }

    async fn answer(self: Arc<Self>, call: Context) -> Result<Output, Fault> {
        let mut arguments = Arguments::deserialize(call.arguments())?;
        // Some models fill in every parameter, with an empty string where they mean none.
        let has_command = arguments.command.as_ref().is_some_and(|command| !command.is_empty());
        match arguments.job.take().filter(|id| !id.is_empty()) {
            Some(_) if has_command => Err(refusal("give `command` or `job`, not both.")),
            Some(id) => self.visit_job(&id, &arguments, call).await,
            None if arguments.stop == Some(true) => Err(refusal("`stop` needs the `job` to stop.")),
            None if arguments.background == Some(true) => self.start_job(arguments, call).await,
            None => self.run(arguments, call).await,
        }
    }

    async fn run(self: Arc<Self>, arguments: Arguments, call: Context) -> Result<Output, Fault> {
        let admitted = async { Ok::<_, Fault>((self.admit(arguments, &call).await?, self.slots.acquire().await?)) };
        let Some((invocation, _slot)) = unless_cancelled(&call, admitted).await.transpose()? else {
            return Ok(Output::Empty);
        };
        let (invocation, process) = self.start(invocation).await?;
        let progress = |elapsed: Duration, bytes| {
            let message = format!("Running for {} s, with {bytes} bytes of output", elapsed.as_secs());
            call.report_progress(elapsed.as_secs() as f64, None, Some(&message));
        };
        let mut captures: [Capture; 2] = Default::default();
        let keep = |stream: usize, bytes: &[u8]| captures[stream].push(bytes);
        let exit = process.finish(invocation.timeout, call.cancelled(), keep, progress).await;
        if call.is_cancelled() {
            return Ok(Output::Empty);
        }
        self.report(invocation, None, (captures.map(Capture::finish), Some(exit)), call).await
    }

    async fn start_job(self: Arc<Self>, arguments: Arguments, call: Context) -> Result<Output, Fault> {
        let Some(invocation) = unless_cancelled(&call, self.admit(arguments, &call)).await.transpose()? else {
            return Ok(Output::Empty);
        };
        let slot = self.jobs.reserve(&call).map_err(refusal)?;
        let (invocation, process) = self.start(invocation).await?;
        // Nobody would learn its id.
        if call.is_cancelled() {
            return Ok(Output::Empty);
        }
        let job = self.jobs.add(invocation.clone(), process, slot, &call);
        self.report(invocation, Some(job.id.clone()), Default::default(), call).await
    }

    async fn visit_job(self: Arc<Self>, id: &str, arguments: &Arguments, call: Context) -> Result<Output, Fault> {
        let unknown = || Fault::message("There is no such job. One that has ended is forgotten once it has been read.");
        let job = self.jobs.find(id, &call).ok_or_else(unknown)?;
        let seconds = arguments.timeout.unwrap_or(USUAL_WAIT_SECONDS).clamp(0.0, self.options.most_seconds());
        let waited = async {
            match arguments.stop {
                Some(true) => job.stop().await,
                _ => job.wait_for_news(Duration::from_secs_f64(seconds)).await,
            }
        };
        if unless_cancelled(&call, waited).await.is_none() {
            return Ok(Output::Empty);
        }
        let compress = arguments.compress.unwrap_or(job.invocation.compress);
        let invocation = Invocation { compress, ..job.invocation.clone() };
        self.report(invocation, Some(job.id.clone()), self.jobs.take(&job), call).await
    }

    async fn start(self: &Arc<Self>, invocation: Invocation) -> Result<(Invocation, Process), Fault> {
        let runner = self.clone();
        let started = spawn_blocking(move || {
            Process::start(&runner.interpreter, &invocation.script, &invocation.directory).map(|it| (invocation, it))
        });
        started.await?.map_err(|error| Fault::message(format!("The command could not be started: {error}")))
    }

    async fn report(
        self: &Arc<Self>,
        invocation: Invocation,
        job: Option<String>,
        (outputs, exit): ([capture::Output; 2], Option<Exit>),
        call: Context,
    ) -> Result<Output, Fault> {
        let is_silent = outputs.iter().all(|output| output.size() == 0);
        let runner = self.clone();
        let write = move || {
            let (max_output_bytes, confinement) = (runner.options.max_output_bytes, &runner.interpreter.confinement);
            let report = Report { invocation, job, exit, max_output_bytes, confinement: confinement.as_ref() };
            Json::from(&report.write(outputs, |output| runner.history.keep(output, &call)))
        };
        Ok(Output::Full(if is_silent { write() } else { spawn_blocking(write).await? }))
    }

    async fn admit(self: &Arc<Self>, arguments: Arguments, call: &Context) -> Result<Invocation, Fault> {
        // Checking a short command takes less than the trip to another thread.
        let is_short = arguments.command.as_ref().is_none_or(|command| command.len() <= 1024);
        let checked = if is_short && arguments.working_directory.is_none() {
            self.check(arguments)
        } else {
            let runner = self.clone();
            spawn_blocking(move || runner.check(arguments)).await?
        };
        let invocation = checked.map_err(refusal)?;
        if let Some(validator) = &self.validator {
            self.validate(validator.as_ref(), &invocation, call).await.map_err(refusal)?;
        }
        Ok(invocation)
    }

    fn check(&self, arguments: Arguments) -> Result<Invocation, String> {
        let Arguments { command, working_directory, timeout, compress, background, .. } = arguments;
        let command = command.ok_or("give the `command` to run.")?;
        let (usual, most) = match background {
            Some(true) => (self.options.job_timeout, self.options.job_timeout),
            _ => (self.options.usual_seconds(), self.options.most_seconds()),
        };
        let timeout = timeout.unwrap_or(usual).min(most);
        if timeout <= 0.0 {
            return Err("timeout must be more than 0 seconds.".into());
        } else if command.trim().is_empty() {
            return Err("the command is empty.".into());
        } else if command.len() > MAX_COMMAND_BYTES {
            return Err(format!("the command is longer than {MAX_COMMAND_BYTES} bytes. Split it."));
        } else if command.contains('\0') {
            return Err("the command contains a NUL character. Remove it.".into());
        }
        let directory = match (working_directory, &self.interpreter.confinement) {
            (Some(path), Some(confinement)) => confinement.directory(&path, &self.interpreter.environment)?,
            (Some(path), None) => resolve_directory(&self.directory, &path)?,
            (None, _) => self.directory.clone(),
        };
        let script = match &self.list {
            Some(list) => list.check(&command, &self.interpreter, directory != self.directory)?,
            None if self.interpreter.is_bash() => command.clone(),
            None => self.interpreter.parse(&command).map(|_| command.clone())?,
        };
        let (timeout, compress) = (Duration::from_secs_f64(timeout), compress.unwrap_or(self.options.compress));
        Ok(Invocation { command, script, directory, timeout, compress })
    }

    async fn validate(&self, validator: &dyn Handler, invocation: &Invocation, call: &Context) -> Result<(), String> {
        let directory = invocation.directory.to_str().ok_or("the working directory's real path is not UTF-8.")?;
        let arguments = json!({"command": invocation.command, "working_directory": directory});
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
