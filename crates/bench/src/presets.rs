//! The presets that measure inside one host.

use fabricbench_model::{Preset, PresetStep};

pub fn all() -> Vec<Preset> {
    vec![Preset {
        name: "quick".into(),
        summary: "What this host can do, in a few seconds".into(),
        steps: vec![PresetStep { benchmark: "host-copy".into(), ..PresetStep::default() }],
    }]
}
