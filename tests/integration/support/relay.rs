//! A stretch of network between a daemon and its database, which a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use url::Url;

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Fault {
    #[default]
    None,
    /// Ends every connection, and takes no new one.
    Cut,
    /// Passes nothing on, and ends nothing.
    Silent,
    /// Once, ends a connection in place of passing its `COMMIT` on.
    LoseCommit,
    /// Once, passes a `COMMIT` on and ends the connection.
    LoseAnswer,
}

pub struct Relay {
    /// The database's, by way of the relay.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    fault: Fault,
    streams: Vec<TcpStream>,
}

impl Relay {
    pub fn to(database: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut url = Url::parse(database).unwrap();
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock();
                if state.fault != Fault::Cut
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", port))
                {
                    pass_on(&client, &server, shared.clone());
                    pass_on(&server, &client, shared.clone());
                    state.streams.extend([client, server]);
                }
            }
        });
        Self { url: url.into(), state }
    }

    pub fn set(&self, fault: Fault) {
        let mut state = self.state.lock();
        state.fault = fault;
        if fault == Fault::Cut {
            state.streams.drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        }
    }

    pub fn fault(&self) -> Fault {
        self.state.lock().fault
    }
}

fn pass_on(from: &TcpStream, to: &TcpStream, state: Arc<Mutex<State>>) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            while state.lock().fault == Fault::Silent {
                thread::sleep(Duration::from_millis(10));
            }
            let bytes = &buffer[..length];
            let fault = match &mut state.lock().fault {
                fault if bytes.ends_with(b"COMMIT\0") => std::mem::take(fault),
                _ => Fault::None,
            };
            if fault != Fault::None {
                _ = from.shutdown(Shutdown::Both);
            }
            if fault == Fault::LoseCommit || to.write_all(bytes).is_err() {
                break;
            }
            if fault == Fault::LoseAnswer {
                // The server has to read it before it finds the connection gone.
                thread::sleep(Duration::from_millis(300));
            }
        }
        _ = to.shutdown(Shutdown::Both);
    });
}
