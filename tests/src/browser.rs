//! Headless Firefox, over WebDriver.

use std::env;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, eventually, free_port, web};

pub struct Browser {
    session: String,
    _driver: Process,
    _home: TempDir,
}

impl Browser {
    pub fn open(page: &Path) -> Self {
        Self::visit(&format!("file://{}", page.display()), false)
    }

    pub fn visit(page: &str, is_dark: bool) -> Self {
        let (home, port) = (TempDir::new().unwrap(), free_port());
        let mut driver = Command::new("geckodriver");
        driver
            .env("HOME", home.path())
            .arg(format!("--port={port}"))
            .arg(format!("--websocket-port={}", free_port()));
        // conda-forge's Firefox does not find the libraries that are installed beside it.
        let path = env::var_os("PATH").unwrap();
        let bin = env::split_paths(&path).find(|folder| folder.join("geckodriver").exists());
        if let Some(bin) = bin.filter(|bin| bin.join("FirefoxApp").exists()) {
            driver
                .env("LD_LIBRARY_PATH", bin.join("../lib"))
                .arg("--binary")
                .arg(bin.join("FirefoxApp/firefox"));
        }
        let driver = Process::start(&mut driver, &home.path().join("geckodriver.log"));
        let prefs = json!({"layout.css.prefers-color-scheme.content-override": u8::from(!is_dark)});
        let options = json!({"capabilities": {"alwaysMatch": {"moz:firefoxOptions": {"args": ["-headless"], "prefs": prefs}}}});
        let url = format!("http://127.0.0.1:{port}/session");
        let reply = eventually("geckodriver", || web::request("POST", &url, &options));
        assert_eq!(reply.status, 200, "{}", reply.text);
        let session = format!(
            "{url}/{}",
            reply.json()["value"]["sessionId"].as_str().unwrap()
        );
        let browser = Self {
            session,
            _driver: driver,
            _home: home,
        };
        browser.command("url", json!({"url": page}));
        browser
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command(
            "execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// The rendered text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!(
            "[...document.querySelectorAll({})].map(it => it.innerText)",
            json!(selector)
        );
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    /// Waits until an element that matches has this text, and returns all of its text.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) -> String {
        eventually(&format!("{text:?} in {selector}"), || {
            self.texts(selector)
                .into_iter()
                .find(|it| it.contains(text))
        })
    }

    pub fn click(&self, selector: &str) {
        self.command(&format!("{}/click", self.find(selector)), json!({}));
    }

    pub fn type_in(&self, selector: &str, text: &str) {
        self.command(
            &format!("{}/value", self.find(selector)),
            json!({"text": text}),
        );
    }

    /// The route of the first element that matches.
    fn find(&self, selector: &str) -> String {
        let found = self.command(
            "element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = found.as_object().unwrap().values().next().unwrap();
        format!("element/{}", id.as_str().unwrap())
    }

    #[track_caller]
    fn command(&self, route: &str, body: Value) -> Value {
        let reply = web::request("POST", &format!("{}/{route}", self.session), &body).unwrap();
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.json()["value"].take()
    }
}

impl Drop for Browser {
    /// Killing the driver would leave Firefox running.
    fn drop(&mut self) {
        web::request("DELETE", &self.session, &Value::Null);
    }
}
