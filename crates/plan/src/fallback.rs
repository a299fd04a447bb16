//! Whether a step runs on CPUs because no host has a GPU. It never does so silently.

use fabricbench_model::{Case, Host};

use crate::caveats::Caveats;
use crate::hosts;
use crate::steps::Step;
use crate::sweep::SYSTEM;

/// It does if a parameter that the user left open has a value for that, and the libraries for that
/// value are on the system or the user named an environment.
pub fn runs_on_cpus(step: &Step, hosts: &[&Host], caveats: &mut Caveats) -> bool {
    let parameters = step.descriptor.parameters.iter();
    let mut open =
        parameters.filter(|parameter| !step.options.parameters.contains_key(&parameter.name));
    let fallback = open.find_map(|parameter| {
        Some(Case::new().with_named(&parameter.name, parameter.without_gpus.clone()?))
    });
    let Some(fallback) = fallback.filter(|_| !hosts.iter().any(|host| expects_gpus(host))) else {
        return false;
    };
    let variants =
        step.descriptor.variants.iter().filter(|variant| variant.when.includes(&fallback));
    let on_system = step.options.environments.iter().all(|name| name == SYSTEM);
    let lacking = variants.flat_map(|variant| &variant.libraries).find(|library| {
        on_system && hosts.iter().all(|host| hosts::version(host, None, library).is_none())
    });
    caveats.note(match lacking {
        Some(library) => {
            format!("With no GPU, {fallback} can run on CPUs: name an --env that has {library}.")
        }
        None => format!("No chosen host has a GPU, so {fallback} runs on CPUs."),
    });
    lacking.is_none()
}

/// A broken driver must fail the run, not send it to the CPUs.
fn expects_gpus(host: &Host) -> bool {
    !host.inventory.gpus.is_empty()
        || host.inventory.gpu_problem.as_ref().is_some_and(|problem| problem.broken)
}
