//! A TCP proxy whose connections can go silent without closing.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::{self, Runtime},
};
use tokio_util::sync::CancellationToken;

#[derive(Default)]
struct Switches {
    /// Each connection keeps the one that it began with.
    silence: CancellationToken,
    last_words: Option<&'static str>,
    messages: usize,
}

pub struct Proxy {
    pub address: SocketAddr,
    switches: Arc<Mutex<Switches>>,
    /// Its own, since a test blocks while a server starts.
    runtime: Option<Runtime>,
}

impl Proxy {
    pub fn to(database: SocketAddr) -> Self {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, switches) = (listener.local_addr().unwrap(), Arc::<Mutex<Switches>>::default());
        let shared = switches.clone();
        runtime.spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, database, shared.clone()));
            }
        });
        Self { address, switches, runtime: Some(runtime) }
    }

    pub fn go_silent(&self) {
        self.switches.lock().unwrap().silence.cancel();
    }

    /// The message with this text still reaches the database.
    pub fn go_silent_after(&self, text: &'static str) {
        self.switches.lock().unwrap().last_words = Some(text);
    }

    /// For new connections. Those that went silent stay so.
    pub fn heal(&self) {
        self.switches.lock().unwrap().silence = CancellationToken::new();
    }

    /// How many times a client has sent anything.
    pub fn messages(&self) -> usize {
        self.switches.lock().unwrap().messages
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn relay(mut client: TcpStream, database: SocketAddr, switches: Arc<Mutex<Switches>>) -> std::io::Result<()> {
    let silence = switches.lock().unwrap().silence.clone();
    let mut server = TcpStream::connect(database).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
    loop {
        tokio::select! {
            biased;
            () = silence.cancelled() => std::future::pending().await,
            read = client.read_buf(&mut up) => {
                if read? == 0 {
                    return Ok(());
                }
                server.write_all(&up).await?;
                let mut switches = switches.lock().unwrap();
                switches.messages += 1;
                if switches.last_words.take_if(|text| String::from_utf8_lossy(&up).contains(*text)).is_some() {
                    silence.cancel();
                }
            }
            read = server.read_buf(&mut down) => {
                if read? == 0 {
                    return Ok(());
                }
                client.write_all(&down).await?;
            }
        }
        up.clear();
        down.clear();
    }
}
