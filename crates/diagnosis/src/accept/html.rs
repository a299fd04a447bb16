//! The acceptance report: one file, with no script and nothing to fetch.

use std::fmt::Display;

use fabricbench_model::{Finding, Verdict, is_default};

use super::{Acceptance, Checked, Grade, HostResult};

/// Longer texts leave the table of hosts for the list below it.
const CELL_WIDTH: usize = 24;

fn escaped(text: impl Display) -> String {
    let mut safe = String::new();
    for c in text.to_string().chars() {
        match c {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '"' => safe.push_str("&quot;"),
            _ if c.is_control() && c != '\n' && c != '\t' => safe.push(' '),
            _ => safe.push(c),
        }
    }
    safe
}

fn text(tag: &str, content: impl Display) -> String {
    format!("<{tag}>{}</{tag}>", escaped(content))
}

/// Empty if it would have no content.
fn section(title: &str, html: String) -> String {
    if html.is_empty() { html } else { format!("<section>{}{html}</section>\n", text("h2", title)) }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: String = items.into_iter().map(|item| text("li", item)).collect();
    if items.is_empty() { items } else { format!("<ul>{items}</ul>") }
}

/// Names beside values that are markup already. Empty values are left out.
fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let row = |(name, html): (&str, String)| format!("{}<dd>{html}</dd>", text("dt", name));
    format!(
        "<dl>{}</dl>",
        rows.into_iter().filter(|(_, html)| !html.is_empty()).map(row).collect::<String>()
    )
}

fn badge(grade: Grade) -> String {
    format!("<b class=\"{grade}\">{grade}</b>")
}

impl Acceptance {
    /// `order` is the order's file as it was given, and `commands` reproduce the report.
    pub fn html(&self, order: &str, commands: &[String]) -> String {
        let title = self
            .name
            .as_ref()
            .map_or("Acceptance report".into(), |name| format!("Acceptance report: {name}"));
        let rules = self.criteria.iter().map(|rule| (rule.name.as_str(), escaped(&rule.requires)));
        let reproduce = text("pre", commands.join("\n"))
            + &text("p", "The order's file:")
            + &text("pre", order.trim_end());
        let body = [
            text("h1", &title),
            self.summary(),
            section("Findings", self.diagnosis.findings.iter().map(finding).collect()),
            section("Hosts that did not pass", self.shortcomings()),
            section("Criteria", facts(rules)),
            section("Every host", self.table()),
            section("Limits of these tests", list(&self.diagnosis.notes)),
            section("To reproduce", reproduce),
        ];
        format!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">{}\
             <style>{}</style></head>\n<body>{}</body></html>\n",
            text("title", &title),
            include_str!("report.css"),
            body.concat()
        )
    }

    fn summary(&self) -> String {
        let grade = match self.verdict {
            Verdict::Pass => Grade::Pass,
            Verdict::Finding => Grade::Fail,
            _ => Grade::Untested,
        };
        let warning = "<p class=\"simulated\">Simulated: these results come from a model, and say nothing about hardware.</p>";
        let hosts = |list: &str| if list.is_empty() { String::new() } else { text("code", list) };
        let time = |time: Option<fabricbench_model::Timestamp>| {
            time.map(|time| time.to_jiff().strftime("%Y-%m-%d %H:%M UTC").to_string())
                .unwrap_or_default()
        };
        let rows = [
            ("Failed", hosts(&self.failed_hosts)),
            ("Untested", hosts(&self.untested_hosts)),
            ("Passed", hosts(&self.passed_hosts)),
            ("Started", time(self.started_at)),
            ("Finished", time(self.finished_at)),
            ("Tool", format!("fabricbench {}", env!("CARGO_PKG_VERSION"))),
        ];
        let warning = if self.diagnosis.simulated { warning } else { "" };
        format!(
            "{warning}<p class=\"answer {grade}\">{}</p>{}",
            escaped(self.headline()),
            facts(rows)
        )
    }

    fn shortcomings(&self) -> String {
        let reasons = |host: &HostResult| {
            let open =
                host.checks.iter().filter(|one| one.result != Grade::Pass && !one.found.is_empty());
            let line = |one: &Checked| {
                format!(
                    "{} {}: {}",
                    badge(one.result),
                    escaped(&one.criterion),
                    escaped(&one.found)
                )
            };
            open.map(line).collect::<Vec<_>>().join("<br>")
        };
        let hosts: Vec<_> = self.hosts.iter().filter(|host| host.result != Grade::Pass).collect();
        if hosts.is_empty() {
            String::new()
        } else {
            facts(hosts.iter().map(|host| (&*host.name, reasons(host))))
        }
    }

    fn table(&self) -> String {
        let cell = |one: &Checked| {
            let fits = (1..=CELL_WIDTH).contains(&one.found.chars().count());
            let found = if fits { escaped(&one.found) } else { String::new() };
            match one.result {
                Grade::Pass if fits => format!("<td>{found}</td>"),
                grade => format!("<td>{} {found}</td>", badge(grade)),
            }
        };
        let row = |host: &HostResult| {
            let cells: String = host.checks.iter().map(cell).collect();
            format!("<tr>{}<td>{}</td>{cells}</tr>\n", text("th", &host.name), badge(host.result))
        };
        let head: String = self.criteria.iter().map(|rule| text("th", &rule.name)).collect();
        let rows: String = self.hosts.iter().map(row).collect();
        format!(
            "<div class=\"wide\"><table><thead><tr><th>Host</th><th>Result</th>{head}</tr></thead><tbody>{rows}</tbody></table></div>"
        )
    }
}

fn finding(finding: &Finding) -> String {
    let rows = [
        ("Kind", escaped(finding.kind)),
        (
            "Part",
            if is_default(&finding.identity) { String::new() } else { escaped(&finding.identity) },
        ),
        (
            "Likely cause",
            escaped(finding.cause.as_deref().unwrap_or("nothing that was recorded points to one")),
        ),
        ("Evidence", list(&finding.evidence)),
        ("Next step", escaped(&finding.next_step)),
    ];
    format!("<article>{}{}</article>\n", text("h3", &finding.summary), facts(rows))
}
