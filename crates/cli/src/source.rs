//! A `RUN` on the command line: a stored run's id, or anything that `import` reads.

use std::path::{Path, PathBuf};

use fabricbench_formats::{ImportOptions, import_paths};
use fabricbench_model::Run;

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
    let could_be_id = !name.is_empty() && !name.contains(['/', '.']);
    match connection.client()? {
        Some(client) if could_be_id => Ok(client.run(&name.into()).await?),
        None if could_be_id => Err(bad_input(format!(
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

pub fn is_file(name: &str) -> bool {
    name == "-" || Path::new(name).exists()
}

/// Reads files, folders and standard input as one run.
pub async fn read(paths: Vec<PathBuf>, options: ImportOptions) -> anyhow::Result<Run> {
    Ok(tokio::task::spawn_blocking(move || import_paths(&paths, &options)).await??)
}
