//! A Postgres server of our own, which we may kill.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::common::{Finish, Process, wait_for};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    server: Option<Process>,
    programs: PathBuf,
    data: TempDir,
    port: u16,
}

impl Postgres {
    /// `programs` is the folder that holds `initdb` and `postgres`.
    pub fn create(programs: &Path) -> Self {
        let data = tempfile::tempdir().unwrap();
        if data.path().metadata().unwrap().uid() == 0 {
            chown(data.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut postgres = Self { server: None, programs: programs.to_owned(), data, port };
        let options =
            ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
        postgres.command("initdb").args(options).finish().exits(0);
        postgres.start();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn start(&mut self) {
        let mut command = self.command("postgres");
        command
            .args(["-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()])
            .env("LC_ALL", "C");
        let server = self.server.insert(Process::spawn(&mut command));
        wait_for("Postgres to start", || {
            // It refuses to start while a process of the killed server is still on its way out.
            if !server.is_running() {
                *server = Process::spawn(&mut command);
            }
            server.stderr().contains("ready to accept connections").then_some(())
        });
    }

    /// Every one of its processes at once, as a power cut would.
    pub fn kill(&mut self) {
        if let Some(server) = self.server.take() {
            server.signal("STOP");
            server.children().into_iter().for_each(|child| Process::signal_id(child, "KILL"));
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env("PGDATA", self.data.path()).current_dir(self.data.path());
        if self.data.path().metadata().unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    /// An orderly stop frees its shared memory.
    fn drop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal("QUIT");
            server.wait();
        }
    }
}
