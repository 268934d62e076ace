//! Gives a Swagger 2.0 description the shape of version 3, so that the rest sees one shape.
//!
//! Schemas stay where they are, and so references to them still hold. What cannot be followed is
//! passed on as it is, to be reported with its operation.

use serde_json::{Map, Value, json};

use super::document::{METHODS, each_reference, reference, resolve};
use crate::json::{entries, items};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";
/// Where the old `paths` stay if a reference leads into them.
const OLD_PATHS: &str = "x-swagger-paths";
/// The keys that belong to a parameter. All its others describe its value.
const PARAMETER_KEYS: [&str; 6] =
    ["name", "in", "description", "required", "deprecated", "allowEmptyValue"];

pub fn upgrade(root: &mut Value) {
    let mut needs_old_paths = false;
    each_reference(root, &mut |reference| {
        if let Some(rest) = reference.strip_prefix("#/paths/") {
            *reference = format!("#/{OLD_PATHS}/{rest}");
            needs_old_paths = true;
        }
    });
    root[OLD_PATHS] = root["paths"].take();
    root["paths"] = map(&root[OLD_PATHS], |item| path_item(root, item));
    if !needs_old_paths {
        root[OLD_PATHS].take();
    }
    root["parameters"] = map(&root["parameters"], |shared| {
        if is_in_body(shared) { shared.clone() } else { parameter(followed(root, shared)) }
    });
    root["servers"] = servers(root, &root["schemes"]);
    let schemes = map(&root["securityDefinitions"], |old| security_scheme(followed(root, old)));
    if !root["components"].is_object() {
        root["components"] = json!({});
    }
    root["components"]["securitySchemes"] = schemes;
}

fn map(object: &Value, convert: impl Fn(&Value) -> Value) -> Value {
    entries(object).map(|(key, value)| (key, convert(value))).collect()
}

fn followed<'a>(root: &'a Value, value: &'a Value) -> &'a Value {
    resolve(root, value).unwrap_or(value)
}

fn subset(object: &Value, keep: impl Fn(&str) -> bool) -> Value {
    entries(object).filter(|(key, _)| keep(key)).map(|(key, value)| (key, value.clone())).collect()
}

fn servers(root: &Value, schemes: &Value) -> Value {
    let base_path = root["basePath"].as_str().unwrap_or_default().trim_start_matches('/');
    let Some(host) = root["host"].as_str().filter(|host| !host.is_empty()) else {
        return if base_path.is_empty() {
            json!([])
        } else {
            json!([{"url": format!("/{base_path}")}])
        };
    };
    let offers = |scheme: &&str| items(schemes).iter().any(|offered| offered == *scheme);
    let prefix = match ["https", "http"].into_iter().find(offers) {
        _ if host.contains("://") => String::new(),
        Some(scheme) => format!("{scheme}://"),
        None => "//".to_owned(),
    };
    json!([{"url": format!("{prefix}{}/{base_path}", host.trim_end_matches('/'))}])
}

fn security_scheme(old: &Value) -> Value {
    let flow = match (old["type"].as_str(), old["flow"].as_str()) {
        (Some("basic"), _) => return json!({"type": "http", "scheme": "basic"}),
        (Some("oauth2"), Some("application")) => "clientCredentials",
        (Some("oauth2"), Some("accessCode")) => "authorizationCode",
        (Some("oauth2"), Some(flow)) => flow,
        _ => return old.clone(),
    };
    let details = subset(old, |key| matches!(key, "authorizationUrl" | "tokenUrl" | "scopes"));
    json!({"type": "oauth2", "flows": {flow: details}})
}

fn path_item(root: &Value, old: &Value) -> Value {
    let item = followed(root, old);
    if reference(item).is_some() {
        return item.clone();
    }
    let operations = entries(item).filter(|(key, _)| METHODS.contains(key));
    operations.map(|(method, old)| (method, operation(root, item, followed(root, old)))).collect()
}

fn operation(root: &Value, item: &Value, old: &Value) -> Value {
    if reference(old).is_some() || !old.is_object() {
        return old.clone();
    }
    let media_types = |key: &str| -> Vec<&str> {
        items(old.get(key).unwrap_or(&root[key])).iter().filter_map(Value::as_str).collect()
    };
    let mut new = subset(old, |key| !matches!(key, "parameters" | "responses"));
    let mut parameters = Vec::new();
    let mut fields = Vec::new();
    let mut body = None;
    for scope in [item, old] {
        let list = followed(root, &scope["parameters"]);
        parameters.extend(reference(list).map(|_| list.clone()));
        for listed in items(list) {
            let found = followed(root, listed);
            match (found["in"].as_str(), reference(listed)) {
                (Some("body"), _) => body = Some(found),
                (Some("formData"), _) => fields.push(found),
                (_, Some(to)) if to.starts_with("#/parameters/") => parameters.push(listed.clone()),
                _ => parameters.push(parameter(found)),
            }
        }
    }
    new["parameters"] = parameters.into();
    if let Some(body) = body {
        let mut request = subset(body, |key| matches!(key, "description" | "required"));
        request["content"] = content(&media_types("consumes"), &body["schema"]);
        new["requestBody"] = request;
    } else if !fields.is_empty() {
        new["requestBody"] = form(&fields, &media_types("consumes"));
    }
    let produces = media_types("produces");
    new["responses"] =
        map(followed(root, &old["responses"]), |old| response(followed(root, old), &produces));
    if old.get("schemes").is_some() {
        new["servers"] = servers(root, &old["schemes"]);
    }
    new
}

fn response(old: &Value, produces: &[&str]) -> Value {
    let mut new = subset(old, |key| matches!(key, "description" | "headers"));
    if let Some(schema) = old.get("schema") {
        new["content"] = content(produces, schema);
    }
    new
}

fn content(media_types: &[&str], schema: &Value) -> Value {
    let schema = if schema["type"] == "file" { value_schema(schema) } else { schema.clone() };
    let media_types = if media_types.is_empty() { &[JSON] } else { media_types };
    media_types.iter().map(|&media_type| (media_type, json!({"schema": schema}))).collect()
}

fn is_in_body(parameter: &Value) -> bool {
    parameter["in"] == "body" || parameter["in"] == "formData"
}

fn parameter(old: &Value) -> Value {
    if reference(old).is_some() {
        return old.clone();
    }
    let mut new = subset(old, |key| PARAMETER_KEYS.contains(&key));
    new["schema"] = value_schema(old);
    for (key, value) in collection_format(old) {
        new[key] = value;
    }
    new
}

fn value_schema(old: &Value) -> Value {
    // Not allowed outside a body, but common.
    if let Some(schema) = old.get("schema") {
        return schema.clone();
    }
    let mut schema = subset(old, |key| !PARAMETER_KEYS.contains(&key) && key != "collectionFormat");
    if old["type"] == "file" {
        schema["type"] = "string".into();
        schema["format"] = "binary".into();
    }
    if old["items"]["type"] == "file" {
        schema["items"] = value_schema(&old["items"]);
    }
    schema
}

/// The `style` and `explode` of an array.
fn collection_format(old: &Value) -> Map<String, Value> {
    if old["type"] != "array" {
        return Map::new();
    }
    let style = match (old["collectionFormat"].as_str(), old["in"].as_str()) {
        (Some("ssv"), _) => "spaceDelimited",
        (Some("pipes"), _) => "pipeDelimited",
        (Some("tsv"), _) => "tabDelimited",
        (_, Some("path" | "header")) => "simple",
        _ => "form",
    };
    let explode = old["collectionFormat"] == "multi";
    Map::from_iter([("style".into(), style.into()), ("explode".into(), explode.into())])
}

fn form(fields: &[&Value], consumes: &[&str]) -> Value {
    let is_file = |field: &Value| field["type"] == "file" || field["items"]["type"] == "file";
    let mut properties = Map::new();
    let mut encoding = Map::new();
    let mut required = Vec::new();
    for field in fields {
        let Some(name) = field["name"].as_str() else { continue };
        let mut schema = value_schema(field);
        if let (Some(schema), Some(text)) = (schema.as_object_mut(), field.get("description")) {
            schema.insert("description".into(), text.clone());
        }
        properties.insert(name.into(), schema);
        // An operation's field replaces its path's.
        required.retain(|other| *other != name);
        required.extend((field["required"] == true).then_some(name));
        if field["type"] == "array" && !is_file(field) {
            encoding.insert(name.into(), collection_format(field).into());
        }
    }
    let offers = |kind: &str| consumes.iter().any(|offered| offered.starts_with(kind));
    let is_multipart =
        fields.iter().any(|field| is_file(field)) || offers(MULTIPART) && !offers(FORM);
    let media_type = if is_multipart { MULTIPART } else { FORM };
    let schema = json!({"type": "object", "properties": properties, "required": required});
    json!({
        "required": !required.is_empty(),
        "content": {media_type: {"schema": schema, "encoding": encoding}},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn form_fields_become_a_body_that_is_multipart_if_it_has_a_file() {
        let tags = json!({"name": "tags", "in": "formData", "type": "array", "required": true});
        let photo = json!({"name": "photo", "in": "formData", "type": "file"});
        let item = json!({"parameters": [tags], "put": {}, "post": {"parameters": [photo]}});
        let mut root = json!({"paths": {"/": item}});
        upgrade(&mut root);
        let content = |method: &str| &root["paths"]["/"][method]["requestBody"]["content"];
        assert_eq!(content("put")[FORM]["schema"]["required"], json!(["tags"]));
        assert_eq!(content("put")[FORM]["encoding"]["tags"]["explode"], false);
        assert_eq!(content("post")[MULTIPART]["schema"]["properties"]["photo"]["format"], "binary");
    }
}
