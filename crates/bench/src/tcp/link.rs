//! One connection between two ranks, and small messages over it.

use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};

use super::interfaces::{self, Interface};
use crate::error::{Error, Result};

/// A peer whose kernel has not answered for this long is cut off. A busy one still answers.
const SILENCE: Duration = Duration::from_secs(20);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// Waking a thread takes longer than a small collective, so a short wait polls.
const POLLING: Duration = Duration::from_micros(500);
const MAX_MESSAGE_BYTES: u32 = 64 << 20;

pub struct Link {
    pub stream: TcpStream,
    /// The name of the host at the other end.
    pub peer: String,
}

impl Link {
    pub fn new(stream: TcpStream, peer: &str) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream);
        let probes = TcpKeepalive::new().with_time(PROBE_INTERVAL).with_interval(PROBE_INTERVAL);
        socket.set_tcp_keepalive(&probes)?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(SILENCE))?;
        Ok(Self { stream, peer: peer.to_owned() })
    }

    pub fn send<T: Serialize>(&self, message: &T) -> Result<()> {
        let body = serde_json::to_vec(message).map_err(|error| self.lost(error.into()))?;
        self.write(&[&(body.len() as u32).to_le_bytes(), body.as_slice()].concat())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        self.poll().map_err(|error| self.lost(error))?;
        let mut length = [0; 4];
        self.read(&mut length)?;
        let length = u32::from_le_bytes(length);
        if length > MAX_MESSAGE_BYTES {
            return Err(self.lost(ErrorKind::InvalidData.into()));
        }
        let mut body = vec![0; length as usize];
        self.read(&mut body)?;
        serde_json::from_slice(&body).map_err(|error| self.lost(error.into()))
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        (&self.stream).write_all(bytes).map_err(|error| self.lost(error))
    }

    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        (&self.stream).read_exact(bytes).map_err(|error| self.lost(error))
    }

    /// Fails if the peer has closed the connection or been cut off. It reads nothing.
    pub fn ensure_open(&self) -> Result<()> {
        let (mut byte, flags) = ([MaybeUninit::uninit()], libc::MSG_PEEK | libc::MSG_DONTWAIT);
        match SockRef::from(&self.stream).recv_with_flags(&mut byte, flags) {
            Ok(0) => Err(self.lost(ErrorKind::UnexpectedEof.into())),
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(self.lost(error)),
            _ => Ok(()),
        }
    }

    /// The interface that it leaves by, unless both ends are on this machine.
    pub fn outward_interface(&self) -> Option<Interface> {
        let (local, peer) = (self.stream.local_addr().ok()?, self.stream.peer_addr().ok()?);
        let holds = |interface: &Interface| interface.address == local.ip();
        interfaces::external().into_iter().find(holds).filter(|_| local.ip() != peer.ip())
    }

    /// Returns once there is something to read, or after [`POLLING`].
    fn poll(&self) -> io::Result<()> {
        self.stream.set_nonblocking(true)?;
        let start = Instant::now();
        let empty = |error: io::Error| error.kind() == ErrorKind::WouldBlock;
        while self.stream.peek(&mut [0]).is_err_and(empty) && start.elapsed() < POLLING {
            std::thread::yield_now();
        }
        self.stream.set_nonblocking(false)
    }

    fn lost(&self, error: io::Error) -> Error {
        let peer = &self.peer;
        Error::Waiting(match error.kind() {
            ErrorKind::UnexpectedEof => format!("the worker on {peer} closed its connection"),
            ErrorKind::TimedOut => format!(
                "nothing came from {peer} for {} s: check the network between the two",
                SILENCE.as_secs()
            ),
            _ => format!("the connection to {peer} failed: {error}"),
        })
    }
}
