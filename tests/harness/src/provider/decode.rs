//! Whether Go could decode an object: a value of the wrong type is an error, and an unknown field is not.

use serde_json::Value;

pub fn mismatch(crd: &Value, object: &Value) -> Option<String> {
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    ["spec", "status"].into_iter().find_map(|part| {
        let at = first_type_error(&schema[part], object.get(part)?)?;
        Some(format!("{} {}: {part}{at}", object["kind"], object["metadata"]["name"]))
    })
}

fn first_type_error(schema: &Value, value: &Value) -> Option<String> {
    match (schema["type"].as_str().unwrap(), value) {
        ("object", Value::Object(members)) => members.iter().find_map(|(key, member)| {
            let schema = schema["properties"].get(key).or(schema.get("additionalProperties"))?;
            first_type_error(schema, member).map(|at| format!(".{key}{at}"))
        }),
        ("array", Value::Array(entries)) => {
            entries.iter().find_map(|entry| first_type_error(&schema["items"], entry))
        }
        ("string", Value::String(_))
        | ("number" | "integer", Value::Number(_))
        | ("boolean", Value::Bool(_)) => None,
        (expected, _) => Some(format!(" is not of type {expected}")),
    }
}
