//! One command, run to its end.

use std::path::Path;
use std::process::Command;

use fabricbench_model::Run;

use super::Process;

/// The one that was built with the tests, unless `FABRICBENCH_TEST_BINARY` names another.
pub fn binary() -> String {
    let built = env!("CARGO_BIN_EXE_fabricbench");
    std::env::var("FABRICBENCH_TEST_BINARY").unwrap_or_else(|_| built.to_owned())
}

/// The binary with these arguments, separated by spaces, and none of the user's own settings.
/// Add arguments that may hold spaces, such as paths, with `arg`.
pub fn fabricbench(arguments: &str) -> Command {
    fabricbench_in(&[], arguments)
}

/// As [`fabricbench`], started by a wrapper such as `["ip", "netns", "exec", "a"]`.
pub fn fabricbench_in(wrapper: &[&str], arguments: &str) -> Command {
    let binary = binary();
    let words: Vec<&str> = wrapper.iter().copied().chain([binary.as_str()]).collect();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).args(arguments.split_whitespace());
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("FABRICBENCH_") {
            command.env_remove(name);
        }
    }
    let home = Path::new(env!("CARGO_TARGET_TMPDIR"));
    command.env("XDG_DATA_HOME", home.join("data")).env("XDG_CACHE_HOME", home.join("cache"));
    command
}

pub trait Finish {
    /// Runs it to its end, which must come within [`super::PATIENCE`].
    fn finish(&mut self) -> Ended;
}

impl Finish for Command {
    fn finish(&mut self) -> Ended {
        Process::spawn(self).wait()
    }
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Asserts the exit code, and that nothing panicked.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        assert!(!self.stderr.contains("panicked"), "{self}");
        self
    }

    /// Asserts that standard output holds this text.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "`{text}` is not in standard output\n{self}");
        self
    }

    /// Asserts that standard error holds this text.
    #[track_caller]
    pub fn warns(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{text}` is not in standard error\n{self}");
        self
    }

    /// Standard output, which must be one JSON document.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// Standard output, which must be a run document.
    #[track_caller]
    pub fn run(&self) -> Run {
        serde_json::from_value(self.json()).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }
}

impl std::fmt::Display for Ended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "standard output:\n{}\nstandard error:\n{}", self.stdout, self.stderr)
    }
}
