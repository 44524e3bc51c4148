//! One call, as the Python package sees it.

use std::sync::OnceLock;

use ferrule_core::host::{UncheckedArguments, finish_and_send};
use ferrule_core::{Context, Failure, Identity, Json, Kind, Outcome, Output, Principal, RpcError};
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use crate::convert::{from_python, object_to_python, protocol_error, to_json, to_python, try_json, value_error};
use crate::mailbox::Mailbox;
use crate::parse::parse_json;
use crate::pending::Pending;

pyo3::import_exception!(ferrule.errors, ToolError);
pyo3::import_exception!(ferrule._model.exceptions, InvalidArguments);

#[pyclass(frozen, module = "ferrule._native")]
pub(crate) struct Call {
    #[pyo3(get)]
    token: u64,
    pub(crate) context: Context,
    state: OnceLock<Py<PyDict>>,
    /// With what to call just before it is answered.
    unanswered: Mutex<Option<(ferrule_core::Call, Option<Py<PyAny>>)>>,
}

impl Call {
    pub(crate) fn new(token: u64, call: ferrule_core::Call) -> Self {
        Self {
            token,
            context: call.context().clone(),
            state: OnceLock::new(),
            unanswered: Mutex::new(Some((call, None))),
        }
    }

    fn unchecked(&self) -> PyResult<UncheckedArguments<'_>> {
        self.context.unchecked_arguments().ok_or_else(|| PyRuntimeError::new_err("the core has checked the arguments"))
    }

    pub(crate) fn finish(&self, outcome: impl Into<Outcome>) {
        let call = self.unanswered.lock().take();
        let Some((call, observer)) = call else { return };
        let outcome = outcome.into();
        if let Some(observer) = observer {
            let ending = call.span_ending(&outcome);
            Python::attach(|py| {
                let observed = object_to_python(py, &ending).and_then(|ending| observer.call1(py, (ending,)));
                observed.map(drop).unwrap_or_else(|error| error.write_unraisable(py, None));
            });
        }
        finish_and_send(call, outcome);
    }
}

/// Runs `work` on behalf of a `Call`'s caller, of a principal in its wire form, or with `True` of the program.
/// With none of them, the core decides.
pub(crate) fn on_behalf_of<T>(sender: Option<&Bound<'_, PyAny>>, work: impl FnOnce() -> T) -> PyResult<T> {
    let Some(sender) = sender else { return Ok(work()) };
    let identity: Identity = match sender.cast::<Call>() {
        Ok(call) => call.get().context.identity().clone(),
        Err(_) if sender.is_instance_of::<pyo3::types::PyBool>() => Identity::Local,
        Err(_) => from_python::<Principal>(sender)?.into(),
    };
    Ok(identity.run(work))
}

/// What a handler of the core's has made of a call: whether it is a whole result, and its value.
pub(crate) fn relayed(py: Python<'_>, outcome: Outcome) -> PyResult<Py<PyAny>> {
    match outcome {
        Outcome::Complete(Output::Full(result)) => (true, parse_json(py, result.as_str())?).into_py_any(py),
        Outcome::Complete(Output::Blocks(blocks)) => {
            (true, to_python(py, &serde_json::json!({"content": blocks}))?).into_py_any(py)
        }
        Outcome::Complete(Output::Data(data)) => (false, parse_json(py, data.as_str())?).into_py_any(py),
        Outcome::Complete(Output::Text(text)) => (false, text).into_py_any(py),
        Outcome::Complete(Output::Empty) => (false, py.None()).into_py_any(py),
        Outcome::ToolError(text) => Err(ToolError::new_err(text)),
        Outcome::InvalidArguments(problems) => Err(InvalidArguments::new_err(problems)),
        Outcome::Error(error) => Err(protocol_error(py, error)),
        Outcome::Failed(failure) => Err(PyRuntimeError::new_err(failure.text().to_owned())),
        other => Err(PyRuntimeError::new_err(format!("cannot relay {other:?}"))),
    }
}

/// A call's arguments, with a `float` for each name in `floats` and an `int` for each in `integers`.
#[pyfunction]
pub(crate) fn scalar_arguments<'py>(
    floats: &Bound<'py, PyTuple>,
    integers: &Bound<'py, PyTuple>,
    call: &Call,
) -> PyResult<Bound<'py, PyDict>> {
    let values = call.arguments(floats.py())?.cast_into::<PyDict>()?;
    for name in floats {
        if let Some(number) = values.get_item(&name)? {
            values.set_item(name, number.extract::<f64>()?)?;
        }
    }
    for name in integers {
        if values.get_item(&name)?.is_some_and(|number| number.is_exact_instance_of::<PyFloat>()) {
            return Err(InvalidArguments::new_err(format!("{name}: write an integer this large with all its digits")));
        }
    }
    Ok(values)
}

#[pymethods]
impl Call {
    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.context.arguments_text() {
            Some(text) => parse_json(py, text.json().as_str()),
            None if self.context.has_big_numbers() => parse_json(py, self.context.arguments_json().as_str()),
            None => to_python(py, self.context.arguments()),
        }
    }

    #[getter]
    fn refuses_unknown_arguments(&self) -> PyResult<bool> {
        Ok(self.unchecked()?.refuses_unknown())
    }

    fn arguments_as_sent(&self) -> PyResult<&[u8]> {
        Ok(self.unchecked()?.as_sent().as_bytes())
    }

    /// The name of the longest of these arrays, the arguments with that one emptied, and its items as several arrays.
    fn split_arguments(&self, py: Python<'_>, names: Vec<String>, part_bytes: usize) -> PyResult<Py<PyAny>> {
        let arguments = self.unchecked()?;
        let Some(split) = py.detach(|| arguments.split_array(&names, part_bytes)) else { return Ok(py.None()) };
        let parts: Vec<_> = split.parts.iter().map(|part| PyBytes::new(py, format!("[{part}]").as_bytes())).collect();
        (split.name, split.rest.as_str().as_bytes(), parts).into_py_any(py)
    }

    #[getter]
    fn arguments_length(&self) -> PyResult<usize> {
        Ok(self.unchecked()?.as_sent().len())
    }

    /// The repaired arguments as bytes, or as a string what is wrong with them even then.
    fn repaired_arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let arguments = self.unchecked()?;
        match py.detach(|| arguments.repaired()) {
            Ok(repaired) => repaired.as_str().as_bytes().into_bound_py_any(py),
            Err(problems) => problems.into_bound_py_any(py),
        }
    }

    fn argument_problems_as_listed(&self, py: Python<'_>) -> PyResult<Option<String>> {
        let arguments = self.unchecked()?;
        Ok(py.detach(|| arguments.problems_as_listed()))
    }

    /// Answers with a value that is made of JSON's own types. False, and no answer, for any other.
    fn finish_plain(&self, value: &Bound<'_, PyAny>) -> bool {
        let output = if let Ok(text) = value.cast_exact::<PyString>() {
            Some(Output::Text(text.to_string_lossy().into_owned()))
        } else if value.is_none() {
            Some(Output::Empty)
        } else if self.context.kind() == Kind::Prompt {
            // A prompt's lists and dicts are messages, not data.
            None
        } else {
            try_json(value).ok().map(Output::Data)
        };
        output.map(|output| self.finish(output)).is_some()
    }

    /// Answers with data: a value that is made of JSON's own types, or its text in bytes.
    fn finish_data(&self, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let data = match data.cast_exact::<PyBytes>() {
            Ok(text) => Json::from_serializer(simdutf8::compat::from_utf8(text.as_bytes()).map_err(value_error)?)
                .map_err(|_| value_error("JSON has no NaN or infinity, and nests at most 512 deep")),
            Err(_) => to_json(data),
        };
        data.map(|data| self.finish(Output::Data(data)))
    }

    fn finish_bytes(&self, data: &[u8]) {
        self.finish(data.to_vec());
    }

    fn finish_blocks(&self, blocks: &Bound<'_, PyAny>) -> PyResult<()> {
        from_python(blocks).map(|blocks| self.finish(Output::Blocks(blocks)))
    }

    fn finish_result(&self, result: &Bound<'_, PyAny>) -> PyResult<()> {
        to_json(result).map(|result| self.finish(Output::Full(result)))
    }

    fn need_input(&self, input: &Bound<'_, PyAny>) -> PyResult<()> {
        to_json(input).map(|input| self.finish(Outcome::from_result(input)))
    }

    fn tool_error(&self, text: &Bound<'_, PyString>) {
        self.finish(Outcome::ToolError(text.to_string_lossy().into_owned()));
    }

    fn invalid_arguments(&self, problems: String) {
        self.finish(Outcome::InvalidArguments(problems));
    }

    fn overloaded(&self, limit: &str, cause: &str) {
        self.finish(RpcError::overloaded(limit, cause));
    }

    fn protocol_error(&self, error: &Bound<'_, PyAny>) -> PyResult<()> {
        from_python::<RpcError>(error).map(|error| self.finish(error))
    }

    /// Fails the call, after `log` has been called with the reference that the client will see.
    fn fail(&self, text: &Bound<'_, PyString>, log: &Bound<'_, PyAny>) -> PyResult<()> {
        let failure = Failure::new(text.to_string_lossy()).logged();
        let logged = log.call1((failure.reference(),));
        self.finish(failure);
        logged.map(drop)
    }

    #[pyo3(signature = (progress, total, message))]
    fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        self.context.report_progress(progress, total, message);
    }

    #[pyo3(signature = (level, data, logger))]
    fn log(&self, level: &str, data: &Bound<'_, PyAny>, logger: Option<&str>) -> PyResult<()> {
        self.context.log(level.parse().map_err(value_error)?, logger, &to_json(data)?);
        Ok(())
    }

    fn ask(&self, question: &Bound<'_, PyAny>) -> PyResult<Pending> {
        Ok(Pending::new(self.context.ask(from_python(question)?), |py, answer| {
            to_python(py, &answer.map_err(|error| protocol_error(py, error))?).map(Bound::unbind)
        }))
    }

    fn upstream_token(&self) -> Pending {
        Pending::new(self.context.upstream_token(), |py, token| {
            token.map_err(|error| protocol_error(py, error))?.into_py_any(py)
        })
    }

    /// Has the core's handler behind this one serve the call. Gives its value, and whether that is a whole result.
    fn proceed(&self, arguments: &Bound<'_, PyAny>) -> PyResult<Pending> {
        Ok(Pending::new(self.context.proceed(from_python(arguments)?), relayed))
    }

    /// Whether the handler has not asked for input yet. From now on a client cannot pretend that it has.
    fn prove_first_round(&self) -> bool {
        self.unanswered.lock().iter_mut().for_each(|(call, _)| call.prove_rounds());
        self.context.is_first_round()
    }

    /// Gives the name and the attributes of the call's span. `on_end` gets the last of those just before the answer.
    fn begin_span<'py>(&self, py: Python<'py>, on_end: Py<PyAny>) -> PyResult<(String, Bound<'py, PyDict>)> {
        if let Some((_, observer)) = &mut *self.unanswered.lock() {
            *observer = Some(on_end);
        }
        let span = self.context.span();
        Ok((span.name, object_to_python(py, &span.attributes)?))
    }

    fn close_stream(&self) {
        self.context.close_stream();
    }

    #[getter]
    fn extensions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        object_to_python(py, &self.context.extensions())
    }

    /// Makes `token` arrive in `mailbox` if the call is cancelled.
    fn on_cancel(&self, mailbox: &Mailbox, token: u64) {
        self.context.on_cancel(&mailbox.0.waker(token));
    }

    /// A dict for the Python code that serves this call, made at its first use.
    #[getter]
    fn state(&self, py: Python<'_>) -> Py<PyDict> {
        // Made beforehand, since allocating can run Python code, and so let another thread in here.
        let empty = PyDict::new(py).unbind();
        self.state.get_or_init(|| empty).clone_ref(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.state.get())
    }

    #[getter]
    fn cancelled(&self) -> bool {
        self.context.is_cancelled()
    }

    #[getter]
    fn is_task(&self) -> bool {
        self.context.is_task()
    }

    #[getter]
    fn host_tag(&self) -> u64 {
        self.context.host_tag()
    }

    #[getter]
    fn includers(&self) -> Vec<(u64, &str)> {
        self.context.includers().iter().map(|includer| (includer.id, includer.target.as_str())).collect()
    }

    #[getter]
    fn kind(&self) -> &'static str {
        self.context.kind().as_str()
    }

    #[getter]
    fn target(&self) -> &str {
        self.context.target()
    }

    #[getter]
    fn request_id<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        parse_json(py, self.context.request_id().as_json())
    }

    #[getter]
    fn meta<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        object_to_python(py, &self.context.meta())
    }

    #[getter]
    fn client_info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.context.client_info().unwrap_or_default())
    }

    #[getter]
    fn client_capabilities<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.context.client_capabilities())
    }

    #[getter]
    fn headers(&self) -> Vec<(&str, std::borrow::Cow<'_, str>)> {
        let headers = self.context.headers().into_iter().flatten();
        headers.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()))).collect()
    }

    #[getter]
    fn principal<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &serde_json::json!(self.context.principal()))
    }

    #[getter]
    fn input_responses<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        self.context.input_responses().map(|responses| object_to_python(py, responses)).transpose()
    }

    #[getter]
    fn request_state<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.context.request_state().map(|state| parse_json(py, state.as_str())).transpose()
    }
}
