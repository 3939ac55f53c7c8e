//! Decoding as Go does it: a value of the wrong type is an error, and an unknown field is dropped.

use serde_json::{Map, Value};

pub fn decode(crd: &Value, object: &Value) -> Result<Value, String> {
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let mut decoded = object.clone();
    for part in ["spec", "status"].into_iter().filter(|part| !object[part].is_null()) {
        decoded[part] = typed(&schema[part], &object[part])
            .map_err(|at| format!("{} {}: {part}{at}", object["kind"], object["metadata"]["name"]))?;
    }
    Ok(decoded)
}

fn typed(schema: &Value, value: &Value) -> Result<Value, String> {
    match (schema["type"].as_str().unwrap(), value) {
        ("object", Value::Object(members)) => {
            let mut known = Map::new();
            for (key, member) in members {
                if let Some(schema) = schema["properties"].get(key).or(schema.get("additionalProperties")) {
                    known.insert(key.clone(), typed(schema, member).map_err(|at| format!(".{key}{at}"))?);
                }
            }
            Ok(known.into())
        }
        ("array", Value::Array(entries)) => {
            entries.iter().map(|entry| typed(&schema["items"], entry)).collect()
        }
        ("string", Value::String(_))
        | ("number" | "integer", Value::Number(_))
        | ("boolean", Value::Bool(_)) => Ok(value.clone()),
        (expected, _) => Err(format!(" is not of type {expected}")),
    }
}
