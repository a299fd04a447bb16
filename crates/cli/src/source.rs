//! A `RUN` on the command line: a stored run's id, or anything that `import` reads.

use std::path::{Path, PathBuf};

use fabricbench_formats::{ImportOptions, import_paths};
use fabricbench_model::{Run, RunId};
use sha2::{Digest, Sha256};

use crate::connection::Connection;
use crate::failure::bad_input;

/// A run from a file, a folder, standard input (`-`) or the controller. One from a file that gives
/// no id takes `name` as its id.
pub async fn load(name: &str, connection: &Connection) -> anyhow::Result<Run> {
    if is_file(name) {
        let mut run = read(vec![name.into()], ImportOptions::default()).await?;
        if run.info.id.as_str().is_empty() {
            run.info.id = name.into();
        }
        return Ok(run);
    }
    match connection.client()? {
        Some(client) if is_id(name) => Ok(client.run(&name.into()).await?),
        None if is_id(name) => Err(bad_input(format!(
            "there is no file `{name}`: if it is a run's id, give --controller URL"
        ))),
        _ => Err(bad_input(format!(
            "there is no file `{name}`: give a file, a folder or a run's id"
        ))),
    }
}

pub async fn load_all(names: &[String], connection: &Connection) -> anyhow::Result<Vec<Run>> {
    let mut runs = Vec::new();
    for name in names {
        runs.push(load(name, connection).await?);
    }
    Ok(runs)
}

pub fn is_id(name: &str) -> bool {
    !name.is_empty() && !name.contains(['/', '.']) && !is_file(name)
}

pub fn is_file(name: &str) -> bool {
    name == "-" || Path::new(name).exists()
}

/// Gives a run that has no id one that follows from its results, so that a log that is read twice
/// is known for the same run.
pub fn identify(run: &mut Run) -> anyhow::Result<()> {
    if run.info.id.as_str().is_empty() {
        let mut hash = Sha256::new();
        serde_json::to_writer(&mut hash, &run.measurements)?;
        run.info.id = RunId(format!("{:.12x}", hash.finalize()));
    }
    Ok(())
}

/// Reads files, folders and standard input as one run.
pub async fn read(paths: Vec<PathBuf>, options: ImportOptions) -> anyhow::Result<Run> {
    Ok(tokio::task::spawn_blocking(move || import_paths(&paths, &options)).await??)
}
