//! A server's question (elicitation) as one for a person, and their verdict as the reply.

use serde_json::{Map, Value, json};

use super::schema;
use ctxfs_core::action::Output;
use ctxfs_core::approval::{Question, Verdict};

pub const METHOD: &str = "elicitation/create";

pub async fn put(params: &Value, output: &mut dyn Output) -> Value {
    reply(params, output.ask(question(params)).await)
}

fn question(params: &Value) -> Question {
    let text = params["message"].as_str().unwrap_or_default();
    if params["mode"] == "url" {
        let url = params["url"].as_str().unwrap_or_default();
        let text = format!("{text}\nIf you trust this address, open it and then approve: {url}");
        return Question { text, schema: None };
    }
    let mut form = Value::from(params["requestedSchema"].as_object().map(schema::normalise));
    let defaults = defaults(params);
    if let Some(Value::Array(required)) = form.get_mut("required") {
        required.retain(|name| !name.as_str().is_some_and(|name| defaults.contains_key(name)));
    }
    let has_fields = form["properties"].as_object().is_some_and(|fields| !fields.is_empty());
    Question { text: text.to_owned(), schema: has_fields.then_some(form) }
}

fn reply(params: &Value, verdict: Verdict) -> Value {
    let mut content = defaults(params);
    match verdict {
        Verdict::Denied(_) | Verdict::Sent(_) => return json!({ "action": "decline" }),
        Verdict::Unanswered => return json!({ "action": "cancel" }),
        _ if params["mode"] == "url" => return json!({ "action": "accept" }),
        Verdict::Answered(Value::Object(given)) => content.extend(given),
        Verdict::Answered(_) | Verdict::Approved | Verdict::Waived => {}
    }
    json!({ "action": "accept", "content": content })
}

fn defaults(params: &Value) -> Map<String, Value> {
    let fields = params["requestedSchema"]["properties"].as_object().into_iter().flatten();
    let defaults = fields.map(|(name, field)| (name.clone(), field["default"].clone()));
    defaults.filter(|(_, default)| !default.is_null()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_fill_an_answer_but_never_stand_in_for_one() {
        let params = json!({ "message": "?", "requestedSchema": {
            "properties": { "a": { "default": 1 }, "b": { "default": 2 }, "c": {} },
            "required": ["a", "c"],
        }});
        assert_eq!(question(&params).schema.unwrap()["required"], json!(["c"]));
        let answered = reply(&params, Verdict::Answered(json!({ "b": 5, "c": 6 })));
        assert_eq!(answered["content"], json!({ "a": 1, "b": 5, "c": 6 }));
        assert_eq!(reply(&params, Verdict::Unanswered), json!({ "action": "cancel" }));
    }
}
