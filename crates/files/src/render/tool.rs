//! Runs `helm`, `kustomize` or `kubectl` with limits on time and output, and with a proxy setting that blocks HTTP.

use std::io::{self, ErrorKind, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use linode_migrate_core::base::sensitive;

pub const TIME_LIMIT: Duration = Duration::from_mins(1);
const MAX_OUTPUT_MIB: usize = 64;
const MAX_OUTPUT_BYTES: usize = MAX_OUTPUT_MIB * 1024 * 1024;
const MAX_ERROR_BYTES: usize = 400;
/// Nothing can listen on port 0, so any HTTP request that the tool makes through this proxy fails locally.
const UNREACHABLE_PROXY: &str = "http://127.0.0.1:0";

#[derive(Debug)]
pub enum Failure {
    NotInstalled,
    /// The reason, worded to go inside a sentence.
    WithReason(String),
}

/// Runs the command, and returns its standard output.
pub fn run(mut command: Command, time_limit: Duration) -> Result<String, Failure> {
    let name = command.get_program().display().to_string();
    let failure = |what: String| Failure::WithReason(format!("`{name}` {what}"));
    isolate(&mut command);
    let mut child = match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(Failure::NotInstalled),
        Err(error) => return Err(failure(format!("does not start: {error}"))),
    };
    let stdout = read_in_background(child.stdout.take());
    let stderr = read_in_background(child.stderr.take());
    let output_within_limits = match stdout.recv_timeout(time_limit) {
        Ok(output) if output.len() <= MAX_OUTPUT_BYTES => Ok(output),
        Ok(_) => Err(format!("prints more than the limit of {MAX_OUTPUT_MIB} MiB")),
        Err(_) => Err(format!("runs for longer than the limit of {} s", time_limit.as_secs())),
    };
    if output_within_limits.is_err() {
        // The process may have exited already.
        child.kill().ok();
    }
    let status = child.wait().map_err(|error| failure(format!("is lost: {error}")))?;
    let output = output_within_limits.map_err(failure)?;
    if !status.success() {
        let errors = stderr.recv_timeout(time_limit).unwrap_or_default();
        return Err(failure(format!("fails: {}", short_message(&String::from_utf8_lossy(&errors)))));
    }
    String::from_utf8(output).map_err(|_| failure("prints something that is not UTF-8".to_owned()))
}

/// Sets the environment that keeps the tool off the network, and from running plugins.
fn isolate(command: &mut Command) {
    command
        .envs([("HTTP_PROXY", UNREACHABLE_PROXY), ("HTTPS_PROXY", UNREACHABLE_PROXY)])
        .envs([("NO_PROXY", ""), ("no_proxy", ""), ("GIT_ALLOW_PROTOCOL", "none")])
        // kubectl's own settings can add flags, such as the one that allows plugins.
        .envs([("KUBERC", "off"), ("KUBECTL_KUBERC", "false"), ("HELM_NO_PLUGINS", "1")])
        // Helm would add debug lines to what it prints.
        .env("HELM_DEBUG", "");
}

fn read_in_background(stream: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(stream) = stream {
            io::copy(&mut stream.take(MAX_OUTPUT_BYTES as u64 + 1), &mut bytes).ok();
        }
        sender.send(bytes).ok();
    });
    receiver
}

/// Extracts a short message from standard error. Skips leading warnings, and hides sensitive values, because the error
/// can quote a whole object.
fn short_message(errors: &str) -> String {
    let labelled = errors.split_once("Error: ").or(errors.split_once("error: "));
    let after_label = labelled.map_or(errors, |(_warnings, rest)| rest);
    let paragraph = after_label.split("\n\n").next().unwrap_or_default();
    let hide = |line: &str| {
        sensitive::redacted_excerpt(line, 0..line.len(), &sensitive::sensitive_value_ranges(line))
    };
    let text = paragraph.lines().map(|line| hide(line.trim())).collect::<Vec<_>>().join(" ");
    // Keep the end: the tools print the root cause last.
    let cut = text.ceil_char_boundary(text.len().saturating_sub(MAX_ERROR_BYTES));
    let ellipsis = if cut > 0 { "…" } else { "" };
    format!("{ellipsis}{}", text[cut..].trim_end_matches('.'))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn failure_of(script: &str, time_limit: Duration) -> String {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(command, time_limit).err().map(|failure| format!("{failure:?}")).unwrap_or_default()
    }

    #[test]
    fn a_run_past_a_limit_is_ended() {
        assert!(failure_of("exec sleep 600", Duration::ZERO).contains("longer than the limit of 0 s"));
        assert!(failure_of("exec yes", TIME_LIMIT).contains("more than the limit of 64 MiB"));
    }

    #[test]
    fn an_error_loses_its_warnings_and_its_sensitive_values() {
        let script = r#"echo 'warning: old' >&2; echo 'Error: no id in {"data":{"a":"CANARY"}}' >&2; exit 1"#;
        assert!(failure_of(script, TIME_LIMIT).ends_with(r#"`sh` fails: no id in {\"data\":<hidden>}")"#));
    }
}
