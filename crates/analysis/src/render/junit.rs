//! JUnit XML. A finding is a failure. What is inconclusive is an error, since CI servers show a
//! skipped test as green.

use fabricbench_model::Verdict;

use super::printable;
use crate::GateReport;
use crate::gate::{GateCase, GateStatus};

struct Test {
    class: String,
    name: String,
    /// The element inside the test case, with its type. None if it passed.
    outcome: Option<(&'static str, &'static str)>,
    message: String,
}

/// One test for the verdict, and one for each case in each place.
pub fn gate_junit(report: &GateReport) -> String {
    let verdict = Test {
        class: "gate".to_owned(),
        name: "verdict".to_owned(),
        outcome: element(report.verdict).map(|element| (element, report.verdict.as_str())),
        message: report.summary.clone(),
    };
    let tests: Vec<Test> = [verdict].into_iter().chain(report.cases.iter().map(test)).collect();
    let count =
        |kind| tests.iter().filter(|test| test.outcome.is_some_and(|o| o.0 == kind)).count();
    let counts = format!(
        r#"name="fabricbench{}" tests="{}" failures="{}" errors="{}" skipped="{}""#,
        if report.simulated { " (simulated)" } else { "" },
        tests.len(),
        count("failure"),
        count("error"),
        count("skipped"),
    );
    let body: String = tests.iter().map(Test::xml).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  \
         <testsuite {counts}>\n{body}  </testsuite>\n</testsuites>\n"
    )
}

fn element(verdict: Verdict) -> Option<&'static str> {
    match verdict {
        Verdict::Pass => None,
        Verdict::Finding => Some("failure"),
        _ => Some("error"),
    }
}

fn test(case: &GateCase) -> Test {
    let figure = |name, figure: Option<f64>| Some(format!("{name} {}", case.metric.show(figure?)));
    let parts = [
        Some(case.status.to_string()),
        figure("candidate", case.candidate),
        figure("baseline", case.baseline),
        case.ratio.map(|ratio| format!("speed ratio {ratio}")),
        case.reason.clone(),
    ];
    let skipped = (case.status == GateStatus::NotJudged).then_some("skipped");
    Test {
        class: case.benchmark.clone(),
        name: format!("{} {}", case.title(), case.place).trim_end().to_owned(),
        outcome: element(case.status.verdict()).or(skipped).map(|e| (e, case.status.as_str())),
        message: parts.into_iter().flatten().collect::<Vec<_>>().join("; "),
    }
}

impl Test {
    fn xml(&self) -> String {
        let [class, name, message] = [&self.class, &self.name, &self.message].map(|t| escaped(t));
        let open = format!(r#"    <testcase classname="{class}" name="{name}""#);
        let inside = match self.outcome {
            None => return format!("{open}/>\n"),
            Some(("skipped", _)) => format!(r#"<skipped message="{message}"/>"#),
            Some((element, kind)) => {
                format!(r#"<{element} type="{kind}" message="{message}">{message}</{element}>"#)
            }
        };
        format!("{open}>\n      {inside}\n    </testcase>\n")
    }
}

fn escaped(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
