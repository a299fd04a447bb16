//! Records a release's agent and controller through a proxy between them.

use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fabricbench_proto::v1::control_client::ControlClient;
use fabricbench_proto::v1::control_server::{Control, ControlServer};
use fabricbench_proto::v1::{EnrolRequest, Enrolment, Frame};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status, Streaming};

use super::wire::{RecordedFrame, Recording};
use super::{Api, releases_folder};
use crate::common::PATIENCE;

const TOKEN: &str = "the-token-of-a-controller-that-is-thrown-away";

#[derive(Clone)]
struct Proxy {
    controller: ControlClient<Channel>,
    recording: Arc<Mutex<Recording>>,
}

impl Proxy {
    fn note_frames(&self, from_agent: bool) -> impl Fn(&Frame) + use<> {
        let recording = self.recording.clone();
        move |frame| {
            let frame = RecordedFrame { from_agent, bytes: frame.encode_to_vec() };
            recording.lock().unwrap().frames.push(frame);
        }
    }
}

#[tonic::async_trait]
impl Control for Proxy {
    type AttendStream = BoxStream<'static, Result<Frame, Status>>;

    async fn enrol(&self, request: Request<EnrolRequest>) -> Result<Response<Enrolment>, Status> {
        self.recording.lock().unwrap().enrol_request = request.get_ref().encode_to_vec();
        let answer = self.controller.clone().enrol(request).await?;
        self.recording.lock().unwrap().enrolment = answer.get_ref().encode_to_vec();
        Ok(answer)
    }

    async fn attend(
        &self,
        request: Request<Streaming<Frame>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        let request = request.map(|frames| {
            tokio_stream::StreamExt::map_while(frames, Result::ok).inspect(self.note_frames(true))
        });
        let answer = self.controller.clone().attend(request).await?;
        Ok(answer.map(|frames| frames.inspect_ok(self.note_frames(false)).boxed()))
    }
}

#[tokio::test]
#[ignore = "it writes a fixture, and needs a release's binary"]
async fn record_a_release() {
    tokio::time::timeout(PATIENCE, record()).await.expect("the release did not finish its run");
}

async fn record() {
    let binary = env::var("RECORD_BINARY").expect("RECORD_BINARY names the release's binary");
    let release = env::var("RECORD_RELEASE").expect("RECORD_RELEASE names the release's folder");
    let release = releases_folder().join(release);
    let data = tempfile::tempdir().unwrap();
    let start = |command: &str, options: &str| {
        let mut process = Command::new(&binary);
        process.arg(command).args(options.split(' ')).arg("--data").arg(data.path().join(command));
        // Results record library settings from the environment.
        process
            .env_clear()
            .envs([("FABRICBENCH_ADMIN_TOKEN", TOKEN), ("FABRICBENCH_TOKEN", TOKEN)]);
        process.kill_on_drop(true).spawn().unwrap()
    };

    let address = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let _controller = start("serve", &format!("--listen {address}"));
    while TcpStream::connect(address).await.is_err() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let url = format!("http://{address}");
    let controller = ControlClient::new(Endpoint::try_from(url.clone()).unwrap().connect_lazy());
    let proxy = Proxy { controller, recording: Arc::default() };
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let through_proxy = format!("--controller http://{}", incoming.local_addr().unwrap());
    let server = Server::builder().add_service(ControlServer::new(proxy.clone()));
    tokio::spawn(server.serve_with_incoming(incoming));
    let host = "--simulate nvlink8 --name node01 --cluster lab --label rack=r1";
    let _agent = start("agent", &format!("{through_proxy} {host}"));

    let api = Api { url: &url, token: TOKEN };
    let run = api.ended_run(&api.launch(&release).await).await;
    assert_eq!(run["state"], "complete", "{run}");
    // Long enough for the agent's next heartbeat, which shows that it has dropped the attempts.
    tokio::time::sleep(Duration::from_secs(3)).await;
    proxy.recording.lock().unwrap().write(&release);
}
