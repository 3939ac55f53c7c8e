//! A Git repository with a folder for each app.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{ControlPlane, Output};

#[derive(Clone)]
pub struct Repository {
    pub dir: PathBuf,
}

impl Repository {
    pub fn create(cluster: &ControlPlane) -> Self {
        let repository = Self { dir: cluster.dir().join("repository") };
        fs::create_dir(&repository.dir).unwrap();
        repository.git(&["init", "--initial-branch=main"]);
        repository
    }

    pub fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.dir).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]).args(args);
        Output::from(git.output().unwrap()).succeeds().stdout.trim().to_owned()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    pub fn copy_in(&self, from: &Path, path: &str) {
        Output::from(Command::new("cp").arg("-r").arg(from).arg(self.dir.join(path)).output().unwrap())
            .succeeds();
    }

    pub fn commit(&self, message: &str) {
        println!("$ git commit -m {message:?}");
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message", message]);
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }
}
