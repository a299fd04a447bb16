//! What diagnosis found, as the run, host and overview pages show it.

use fabricbench_model::{Finding, FindingKind};

use crate::backend::Noted;
use crate::ui::table::left_out;
use crate::ui::{
    Content, Tone, View, badge, disclosure, div, each, host_link, link, list, p, strong, views,
};
use crate::{paths, show};

const MOST_SHOWN: usize = 30;
const MOST_EVIDENCE: usize = 12;

fn finding(finding: &Finding, open: bool, source: Option<View>) -> View {
    let tone = if finding.kind == FindingKind::Undetermined { Tone::Warning } else { Tone::Bad };
    let host = finding.host.as_deref().map(host_link);
    let about = div("meta", views![badge(tone, finding.kind.as_str()), host, source]);
    let evidence = finding.evidence.iter().take(MOST_EVIDENCE);
    let evidence = list("", evidence.map(|line| show::shortened(line, 600).view()));
    let evidence = (!finding.evidence.is_empty()).then(|| disclosure("Evidence", open, evidence));
    let summary = p("", strong("", show::shortened(&finding.summary, 600)));
    div("finding", views![summary, about, evidence])
}

/// The findings of one run.
pub fn of_run(findings: &[Finding]) -> View {
    let shown = findings.iter().take(MOST_SHOWN).map(|one| finding(one, findings.len() <= 2, None));
    let more = left_out(findings.len(), MOST_SHOWN, "fabricbench diagnose RUN lists them all.");
    views![each(shown), more]
}

/// Findings from several runs, each with a link to its own.
pub fn noted(findings: &[&Noted], most: usize) -> View {
    let shown = findings.iter().take(most).map(|noted| {
        let source = link(paths::run(&noted.run), format!("run of {}", show::time(noted.at)));
        finding(&noted.finding, false, Some(source))
    });
    views![each(shown), left_out(findings.len(), most, "The fleet page marks each host.")]
}
