//! `Process` is a running child process, which is killed when dropped. `Output` is the result of one that has ended.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

const LINES_SHOWN: usize = 150;

/// `GOGC`, which tunes the garbage collector of Kubernetes' programs and Helm. Callers clear a child's environment, and
/// this variable is put back. Tests raise it to make the Go programs faster.
pub fn gogc_variable() -> Option<(&'static str, String)> {
    Some(("GOGC", std::env::var("GOGC").ok()?))
}

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        command.envs(gogc_variable());
        let child =
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// A field of `/proc/ID/status`, in MiB. None once the process has ended.
    #[allow(dead_code, reason = "the benchmarks and the soak use it")]
    pub fn memory_mib(&self, field: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let line = status.lines().find(|line| line.starts_with(field))?;
        Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.child.try_wait().unwrap().map(|status| status.code().unwrap_or(-1))
    }

    pub fn assert_running(&mut self) {
        assert!(self.exit_code().is_none(), "a process has ended:\n{}", self.log());
    }

    pub fn terminate(&self) {
        self.signal("TERM");
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Output {
    /// Prints the first `LINES_SHOWN` lines of both streams, without INFO log lines and without a JSON report.
    pub fn printed(self) -> Self {
        let stdout = if self.stdout.starts_with('{') { "(JSON)" } else { &self.stdout };
        let lines = self.stderr.lines().filter(|line| !line.contains(" INFO ")).chain(stdout.lines());
        lines.take(LINES_SHOWN).for_each(|line| println!("  {line}"));
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts exit code 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    /// Asserts that a webhook refused the request with this message, as opposed to being unreachable.
    #[track_caller]
    pub fn denied(self, message: &str) -> Self {
        self.exits(1).says("denied the request").says(message)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
