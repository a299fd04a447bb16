//! Drives a headless Chromium.

use std::process::Command;
use std::time::{Duration, Instant};

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{Controller, PATIENCE, Process, folder, wait_for};

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1400,1000",
];

pub struct Browser {
    pub client: Client,
    url: String,
    driver: Process,
    _profile: TempDir,
}

impl Browser {
    /// Opens the controller's sign-in link, if this machine has Chromium and its driver.
    pub async fn signed_in(controller: &Controller) -> Option<Self> {
        let chromium = fabricbench_testkit::program("chromium")?;
        let mut driver = Command::new(fabricbench_testkit::program("chromedriver")?);
        let driver = Process::spawn(driver.arg("--port=0"));
        let port: u16 = wait_for("chromedriver to listen", || {
            driver.stdout().split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        });
        let profile = folder();
        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium will not start as root with its sandbox.
        flags.extend(is_root(&profile).then(|| "--no-sandbox".to_owned()));
        let options = json!({ "binary": chromium, "args": flags });
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities([("goog:chromeOptions".to_owned(), options)].into_iter().collect())
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        let browser = Self { client, url: controller.url.clone(), driver, _profile: profile };
        browser.client.goto(&controller.sign_in).await.unwrap();
        Some(browser)
    }

    pub async fn open(&self, path: &str) {
        self.client.goto(&format!("{}{path}", self.url)).await.unwrap();
    }

    /// Tries until it succeeds. A live page may replace an element at any moment.
    async fn until<T, E>(&self, what: &str, attempt: impl AsyncFn() -> Result<T, E>) -> T {
        let start = Instant::now();
        loop {
            if let Ok(found) = attempt().await {
                return found;
            }
            if start.elapsed() > PATIENCE {
                panic!(
                    "waited in vain for {what} in:\n{}",
                    self.script("return document.body.innerText").await
                );
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub async fn find(&self, css: &str) -> Element {
        self.until(css, async || self.client.find(Locator::Css(css)).await).await
    }

    pub async fn click(&self, css: &str) {
        self.until(css, async || self.client.find(Locator::Css(css)).await?.click().await).await;
    }

    pub async fn press(&self, label: &str) {
        let button = format!("//button[text()='{label}']");
        self.until(label, async || self.client.find(Locator::XPath(&button)).await?.click().await)
            .await;
    }

    pub async fn fill(&self, css: &str, text: &str) {
        let field = self.find(css).await;
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }

    /// Waits until the first element that `css` selects shows `text`.
    pub async fn sees(&self, css: &str, text: &str) {
        let shows = async || {
            let shown = self.client.find(Locator::Css(css)).await.map_err(drop)?.text().await;
            shown.map_err(drop)?.contains(text).then_some(()).ok_or(())
        };
        self.until(&format!("`{text}` in {css}"), shows).await;
    }

    pub async fn script(&self, script: &str) -> Value {
        self.client.execute(script, Vec::new()).await.unwrap()
    }
}

impl Drop for Browser {
    /// Chromium would outlive a driver that is killed.
    fn drop(&mut self) {
        self.driver
            .children()
            .into_iter()
            .for_each(|chromium| Process::signal_id(chromium, "KILL"));
    }
}

fn is_root(own: &TempDir) -> bool {
    std::os::unix::fs::MetadataExt::uid(&own.path().metadata().unwrap()) == 0
}
