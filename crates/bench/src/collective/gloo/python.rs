//! The Python process that runs `shim.py`. It shares the worker's process group, and so its fate.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const SHIM: &str = include_str!("shim.py");
/// `-c` puts the working directory first on the import path, where anyone may have left a module.
const LOADER: &str = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv[1])";

pub struct Python {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

pub enum Failure {
    Raised(String),
    /// How the process ended.
    Ended(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer<T> {
    Value(T),
    Error(String),
}

impl Python {
    pub fn start(interpreter: &Path) -> io::Result<Self> {
        let mut command = Command::new(interpreter);
        command.args(["-c", LOADER, SHIM]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.env("CUDA_VISIBLE_DEVICES", "").spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (requests, answers) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, requests, answers: BufReader::new(answers) })
    }

    pub fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        arguments: Value,
        tile: &[u8],
    ) -> Result<T, Failure> {
        let request = format!("{}\n", serde_json::json!([method, arguments, tile.len()]));
        // If the process has ended, its last answer or its status says why.
        let _ = self.requests.write_all(&[request.as_bytes(), tile].concat());
        let mut line = String::new();
        // Whatever a site's start-up hooks print comes before the first answer.
        while self.answers.read_line(&mut line).is_ok_and(|length| length > 0) {
            match serde_json::from_str(&line) {
                Ok(Answer::Value(value)) => return Ok(value),
                Ok(Answer::Error(message)) => return Err(Failure::Raised(message)),
                Err(_) => line.clear(),
            }
        }
        Err(Failure::Ended(
            self.child.wait().map_or_else(|why| why.to_string(), |how| how.to_string()),
        ))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
