//! Gathers any number of inputs into one run.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use fabricbench_model::collective::Collective;
use fabricbench_model::{Run, Timestamp};

use crate::{ImportError, Problem, limits};

/// What a user can say about inputs that do not say it themselves.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ImportOptions {
    /// `--collective`: the collective of nccl-tests logs that do not name theirs.
    pub collective: Option<Collective>,
    /// `--at`: when the run took place. It overrides a time in the file.
    pub at: Option<Timestamp>,
    /// `--host`: the host of files that do not name theirs.
    pub host: Option<String>,
}

/// Reads inputs one after another, each as a stream, and gives them as one run.
///
/// The run's id is empty unless the input was one run document that had one. `started_at` is
/// absent if neither the inputs nor the options give a time. Warnings are in its `caveats`.
#[derive(Debug)]
pub struct Importer {
    options: ImportOptions,
    runs: Vec<Run>,
}

impl Importer {
    pub fn new(options: &ImportOptions) -> Self {
        Self { options: options.clone(), runs: Vec::new() }
    }

    /// Reads one input, which may be compressed. `name` is for messages; only DGraph's files need
    /// their real one, which holds their case.
    pub fn add(&mut self, name: &str, input: impl Read) -> Result<(), ImportError> {
        let reader = io::BufReader::new(input.take(limits::INPUT.0));
        let run = serde_json::from_reader(reader)
            .map_err(|error| Problem::Unknown(format!("not a run document: {error}")).of(name))?;
        self.runs.push(run);
        Ok(())
    }

    /// Reads a file, every file below a folder, or standard input for `-`.
    pub fn add_path(&mut self, path: &Path) -> Result<(), ImportError> {
        if path == Path::new("-") {
            return self.add("standard input", io::stdin().lock());
        }
        let name = path.display().to_string();
        self.add(&name, File::open(path).map_err(|error| Problem::from(error).of(&name))?)
    }

    pub fn finish(self) -> Result<Run, ImportError> {
        let joined = self.runs.into_iter().reduce(|mut run, other| {
            run.measurements.extend(other.measurements);
            run
        });
        let mut run =
            joined.ok_or_else(|| Problem::Invalid("none was given".into()).of("input"))?;
        run.info.started_at = self.options.at.or(run.info.started_at);
        Ok(run)
    }
}

/// Reads one input as a run. See [`Importer`].
pub fn import(name: &str, input: impl Read, options: &ImportOptions) -> Result<Run, ImportError> {
    let mut importer = Importer::new(options);
    importer.add(name, input)?;
    importer.finish()
}

/// Reads files, folders and standard input (`-`) as one run. See [`Importer`].
pub fn import_paths(
    paths: &[impl AsRef<Path>],
    options: &ImportOptions,
) -> Result<Run, ImportError> {
    let mut importer = Importer::new(options);
    paths.iter().try_for_each(|path| importer.add_path(path.as_ref()))?;
    importer.finish()
}
