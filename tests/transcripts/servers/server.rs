//! The server that the transcripts expect, in Rust.

use ferrule_core::{
    Call, Config, Failure, Handler, InputRequest, InputRequired, Json, LogLevel, Outcome, Resource, Server, Tool,
    handler,
};
use serde_json::{Value, from_value, json};

/// A handler that answers at once.
struct Plain<F>(F);

impl<T: Into<Outcome>, F: Fn(&Call) -> T + Send + Sync + 'static> Handler for Plain<F> {
    fn call(&self, call: Call) {
        let outcome = self.0(&call);
        call.finish(outcome);
    }
}

fn plain<T: Into<Outcome>>(function: impl Fn(&Call) -> T + Send + Sync + 'static) -> impl Handler {
    Plain(function)
}

/// Tells of the cancellation, which drops a handler's future.
struct NotifyOnDrop(Server);

impl Drop for NotifyOnDrop {
    fn drop(&mut self) {
        self.0.notify_resource_updated("note://today");
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or("unknown").into()
}

fn sure() -> InputRequest {
    let form = json!({"type": "object", "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]});
    InputRequest::form("Sure?", form)
}

fn add(call: &Call) -> Value {
    let number = |name: &str| call.arguments()[name].as_i64();
    json!({"sum": number("a").unwrap_or(0) + number("b").unwrap_or(10)})
}

fn echo(call: &Call) -> String {
    println!("This must not reach the wire.");
    text(&call.arguments()["text"])
}

fn whole(_: &Call) -> Outcome {
    Outcome::from_result(Json::from(&json!({
        "content": [{"type": "text", "text": "A sound:"}, {"type": "audio", "data": "AAEC", "mimeType": "audio/wav"}],
        "structuredContent": {"loud": false},
        "_meta": {"acme/cost": 3},
    })))
}

fn count(call: &Call) -> &'static str {
    call.report_progress(1.0, Some(2.0), Some("one"));
    call.log(LogLevel::Debug, None, &Json::from(&json!("quiet")));
    call.log(LogLevel::Warning, None, &Json::from(&json!("loud")));
    call.report_progress(2.0, None, None);
    "counted"
}

fn confirm(call: &Call) -> Outcome {
    match call.request_state().zip(call.input_responses()) {
        Some((state, answers)) if answers["check"]["content"]["sure"] == true => {
            text(&state.to_value().unwrap_or_default()).into()
        }
        Some(_) => "no".into(),
        None => InputRequired { state: Some((&json!("kept")).into()), ..InputRequired::ask("check", sure()) }.into(),
    }
}

fn ticket(call: &Call) -> Outcome {
    if call.arguments()["id"] == "0" { ().into() } else { call.arguments().clone().into() }
}

fn complete(call: &Call) -> Value {
    if call.arguments()["argument"]["value"] == "A" { json!(["Ada", "Alan"]) } else { json!([]) }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config: Config = from_value(json!({"name": "transcript", "version": "1", "instructions": "Be brief."}))?;
    let server = Server::new(config)?;
    let tool = |name: &str| Tool { name: name.into(), ..Tool::default() };

    let definition = json!({
        "name": "add", "description": "Adds.", "annotations": {"readOnlyHint": true},
        "inputSchema": {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
                        "required": ["a"], "additionalProperties": false},
        "outputSchema": {"type": "object", "properties": {"sum": {"type": "integer", "maximum": 100}}},
    });
    server.add_tool(from_value(definition)?, plain(add))?;
    server.add_tool(Tool { input_schema: json!({"type": "object"}), ..tool("echo") }, plain(echo))?;
    server.add_tool(tool("whole"), plain(whole))?;
    server.add_tool(tool("nothing"), plain(|_| ()))?;
    server.add_tool(tool("refuse"), plain(|_| Outcome::ToolError("Not today.".into())))?;
    server.add_tool(tool("crash"), plain(|_| Failure::new("a secret")))?;
    server.add_tool(tool("count"), plain(count))?;
    let watched = server.clone();
    let hang = handler(move |call| {
        let notify = NotifyOnDrop(watched.clone());
        async move {
            let _notify = notify;
            call.report_progress(0.0, None, None);
            std::future::pending::<()>().await;
            Ok(())
        }
    });
    server.add_tool(tool("hang"), hang)?;
    server.add_tool(tool("confirm"), plain(confirm))?;
    server.add_tool(tool("ask"), handler(async |call| Ok(text(&call.ask(sure()).await?["action"]))))?;
    server.add_tool(tool("client"), plain(|call| text(&call.client_info().unwrap_or_default()["name"])))?;
    let shrinking = server.clone();
    server.add_tool(tool("shrink"), plain(move |_| _ = shrinking.remove_tool("nothing")))?;

    server.add_resource(Resource::new("note://today", "note"), plain(|_| "Buy milk."))?;
    let logo = Resource { mime_type: Some("image/png".into()), ..Resource::new("note://logo", "logo") };
    server.add_resource(logo, plain(|_| vec![0u8, 0xff]))?;
    server.add_resource(Resource::new("ticket://{id}", "ticket"), plain(ticket))?;
    let greet = from_value(json!({"name": "greet", "arguments": [{"name": "name", "required": true}]}))?;
    server.add_prompt(greet, plain(|call| format!("Greet {}.", text(&call.arguments()["name"]))))?;
    server.set_completion(plain(complete))?;
    Ok(server.run_stdio()?)
}
