//! Sends requests, and sends them again while the controller is away.

use std::error::Error as _;
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::{Error, ErrorDocument};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for the controller to store the largest import.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A connection to one controller. Clones share it.
#[derive(Debug, Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
    patience: Duration,
}

enum Failure {
    /// It may succeed if sent again.
    Passing(Error),
    Lasting(Error),
}

impl Client {
    /// Over HTTPS it trusts the system's certificate authorities.
    pub fn new(url: &str, token: &str) -> Result<Self, Error> {
        Self::build(url, token, None)
    }

    /// Over HTTPS it trusts what `tls` does, such as one pinned certificate.
    pub fn with_tls(url: &str, token: &str, tls: rustls::ClientConfig) -> Result<Self, Error> {
        Self::build(url, token, Some(tls))
    }

    /// How long after its first failure a request is still sent again. By default five seconds.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The controller's address, with no `/` at its end.
    pub fn url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    fn build(url: &str, token: &str, tls: Option<rustls::ClientConfig>) -> Result<Self, Error> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::Usage(format!("`{url}` is not a controller's address: write https://HOST:PORT"))
        })?;
        let mut authorization =
            HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
                Error::Usage("the token holds a control character: copy it again".into())
            })?;
        authorization.set_sensitive(true);

        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            // Reading the system's certificates takes longer than a small run.
            .tls_built_in_root_certs(base.scheme() == "https");
        if let Some(mut tls) = tls {
            tls.alpn_protocols = vec![b"http/1.1".to_vec()];
            http = http.use_preconfigured_tls(tls);
        }
        if is_loopback(&base) {
            http = http.no_proxy();
        }
        let http = http.build().map_err(|error| Error::Usage(deepest_cause(&error)))?;
        Ok(Self { http, base, authorization, patience: DEFAULT_PATIENCE })
    }

    /// `path` follows `/api/v1`. Each part is escaped, so that it stays one segment.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        self.http.request(method, url).header(AUTHORIZATION, self.authorization.clone())
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        serde_json::from_slice(&self.send(request).await?)
            .map_err(|error| Error::Unexpected { url: self.url().into(), cause: error.to_string() })
    }

    /// Sends a request that is safe to repeat, and returns the body of its answer.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, Error> {
        let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
        loop {
            let copy = request.try_clone();
            let copy = copy.ok_or_else(|| Error::Usage("the request cannot be written".into()))?;
            match self.send_once(copy).await {
                Ok(body) => return Ok(body),
                Err(Failure::Passing(_))
                    if first_failure.get_or_insert_with(Instant::now).elapsed() + pause
                        <= self.patience => {}
                Err(Failure::Passing(error) | Failure::Lasting(error)) => return Err(error),
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn send_once(&self, request: RequestBuilder) -> Result<Vec<u8>, Failure> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        if status.is_success() {
            return Ok(body.into());
        }
        let error = match serde_json::from_slice::<ErrorDocument>(&body) {
            Ok(document) => Error::Refused(document.error),
            Err(_) => Error::Unexpected { url: self.url().into(), cause: status.to_string() },
        };
        // A proxy answers 502 or 504 for a controller that is away.
        let passes =
            status == StatusCode::TOO_MANY_REQUESTS || matches!(status.as_u16(), 502..=504);
        Err(if passes { Failure::Passing(error) } else { Failure::Lasting(error) })
    }

    fn unreachable(&self, error: &reqwest::Error) -> Failure {
        let (url, cause) = (self.url().to_owned(), deepest_cause(error));
        if cause.contains("certificate") {
            let cause = format!("{cause}; give the pin that the controller printed, or its CA");
            return Failure::Lasting(Error::Unreachable { url, cause });
        }
        let cause = format!("{cause}; check that it is running, and the address");
        Failure::Passing(Error::Unreachable { url, cause })
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn deepest_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| error.to_string(), ToString::to_string)
}
