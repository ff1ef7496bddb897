//! An nginx of the test's own, on loopback.

use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::{Closed, Server, ms};

pub(crate) struct Nginx {
    pub(crate) url: String,
    directory: TempDir,
    process: Child,
}

impl Nginx {
    /// A proxy for `upstream`, with `rules` in its location.
    pub(crate) async fn start(upstream: &Server, rules: &str) -> Self {
        let location = format!("location / {{ {rules} proxy_pass {}; }}", upstream.url);
        Self::serving("", &location, &[]).await
    }

    /// A server with `options` on its `listen`, these `directives`, and `files` beside them.
    pub(crate) async fn serving(options: &str, directives: &str, files: &[(&str, String)]) -> Self {
        let (directory, url) = (tempfile::tempdir().unwrap(), Closed::port().url);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{
                 {temporary}
                 log_format brief '$request_method $status'; access_log access brief;
                 limit_req_zone $server_port zone=all:1m rate=20r/s;
                 server {{ listen {} {options}; {directives} }}
             }}",
            &url["http://".len()..],
        );
        for (name, text) in files {
            fs::write(directory.path().join(name), text).unwrap();
        }
        fs::write(directory.path().join("conf"), config).unwrap();
        let process = Self::spawn(&directory);
        let mut nginx = Self {
            url,
            directory,
            process,
        };
        nginx.listening().await;
        nginx
    }

    fn spawn(directory: &TempDir) -> Child {
        let spawn = |program| {
            let mut command = Command::new(program);
            command
                .args(["-c", "conf", "-e", "errors", "-p"])
                .arg(directory.path());
            command.stdin(Stdio::null()).spawn()
        };
        let process = spawn("nginx").or_else(|_| spawn("/usr/sbin/nginx"));
        process.expect("nginx is not installed; on Debian it is the package nginx-light")
    }

    async fn listening(&mut self) {
        for _ in 0..3000 {
            assert!(
                self.process.try_wait().unwrap().is_none(),
                "{}",
                self.file("errors")
            );
            if TcpStream::connect(&self.url["http://".len()..])
                .await
                .is_ok()
            {
                return;
            }
            sleep(ms(10)).await;
        }
        panic!("nginx did not start: {}", self.file("errors"));
    }

    /// Kills it with its requests in flight, and starts it again.
    pub(crate) async fn restart(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        sleep(ms(200)).await;
        self.process = Self::spawn(&self.directory);
        self.listening().await;
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
    }

    pub(crate) fn logged(&self, line: &str) -> usize {
        self.file("access")
            .lines()
            .filter(|logged| *logged == line)
            .count()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
