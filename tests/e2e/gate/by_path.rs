//! The grant matrix for rules that name paths: each case, on each store and each way in.
//!
//! [`Trial`] has the tree that the paths here are in, and says what is tried in it.

use std::path::{Path, PathBuf};

use alcove::Files;

use self::Right::{All, Nothing, Only, Reads};
use self::Rule::{Child, Deny, Grant, GrantScheme, Hide, Read, Write};
use super::rules::{self, Policy, Rules, Token};
use super::server::Server;
use super::store::StoreKind;
use super::trial::{INSIDE, OUTSIDE, PRIVATE, Right, Rights, Trial};
use super::ways::Way;
use crate::support::*;

/// One rule of a case. With no grant, the caller is the operator or a token of theirs.
#[derive(Clone, Copy, Debug)]
enum Rule {
    /// A grant of an operation on a path.
    Grant(&'static str, &'static str),
    GrantScheme(&'static str),
    /// A token's `--read`.
    Read(&'static str),
    /// A token's `--write`.
    Write(&'static str),
    /// A token's `--hide`.
    Hide(&'static str),
    /// The `Read`, `Write` and `Hide` after it are of a token that the one before made.
    Child,
    /// A policy with a scope, an operation and a glob.
    Deny(&'static str, &'static str, &'static str),
}

/// Some rules, and what they must leave of [`INSIDE`], [`PRIVATE`] and [`OUTSIDE`].
type Case = (&'static [Rule], [Right; 3]);

const ANYTHING: Rule = GrantScheme("*");
const HIDE_PRIVATE: Rule = Hide("**/private");
const DENY_PRIVATE: Rule = Deny("all", "*", "**/private");

const CONTRACTOR: Case = (&[Grant("*", INSIDE), DENY_PRIVATE], [All, Nothing, Nothing]);
const AGENT: Case = (&[Write(INSIDE), HIDE_PRIVATE], [All, Nothing, Nothing]);

#[rustfmt::skip]
const GRANTS_AND_POLICIES: &[Case] = &[
    CONTRACTOR,
    (&[Grant("*", INSIDE)],                               [All, All, Nothing]),
    (&[Grant("read", INSIDE)],                            [Reads, Reads, Nothing]),
    (&[Grant("read", INSIDE), Grant("write", PRIVATE)],   [Reads, All, Nothing]),
    (&[GrantScheme("read"), Grant("write", INSIDE)],      [All, All, Reads]),
    (&[ANYTHING, Deny("user:ana", "*", PRIVATE)],         [All, Nothing, All]),
    (&[ANYTHING, Deny("team:web", "write", PRIVATE)],     [All, Reads, All]),
    (&[ANYTHING, Deny("user:bo", "*", PRIVATE)],          [All, All, All]),
    (&[DENY_PRIVATE],                                     [All, All, All]),
];

#[rustfmt::skip]
const TOKENS: &[Case] = &[
    AGENT,
    (&[Read(INSIDE)],                                     [Reads, Reads, Nothing]),
    (&[Read(OUTSIDE), Write(INSIDE)],                     [All, All, Reads]),
    (&[HIDE_PRIVATE],                                     [All, Nothing, All]),
    (&[Write(INSIDE), DENY_PRIVATE],                      [All, Nothing, Nothing]),
    (&[Write(INSIDE), HIDE_PRIVATE, Child, Read(INSIDE)], [Reads, Nothing, Nothing]),
    (&[ANYTHING, Write(INSIDE), Hide("parent/private")],  [All, Nothing, Nothing]),
    (&[Grant("read", INSIDE), Write("way")],              [Reads, Reads, Nothing]),
    (&[Grant("*", INSIDE), HIDE_PRIVATE],                 [All, Nothing, Nothing]),
];

/// WebDAV and the bridge need several operations for one call, so these are not for them.
#[rustfmt::skip]
const SINGLE_OPERATIONS: &[Case] = &[
    (&[Grant("get", INSIDE)],                 [Only("get"), Only("get"), Nothing]),
    (&[Grant("list", INSIDE)],                [Only("list"), Only("list"), Nothing]),
    (&[Grant("resolve", INSIDE)],             [Only("resolve"), Only("resolve"), Nothing]),
    (&[Grant("watch", INSIDE)],               [Only("watch"), Only("watch"), Nothing]),
    (&[Grant("put", INSIDE)],                 [Only("put"), Only("put"), Nothing]),
    (&[Grant("delete", INSIDE)],              [Only("delete"), Only("delete"), Nothing]),
    (&[Grant("mkdir", INSIDE)],               [Only("mkdir"), Only("mkdir"), Nothing]),
    (&[Grant("move", INSIDE)],                [Only("move"), Only("move"), Nothing]),
    (&[Grant("copy", INSIDE)],                [Only("copy"), Only("copy"), Nothing]),
    (&[Grant("request", INSIDE)],             [Only("request"), Only("request"), Nothing]),
];

/// The cases for a host whose `[files] roots` is [`INSIDE`].
#[rustfmt::skip]
const UNDER_FILE_ROOTS: &[Case] = &[
    (&[],                                                 [All, All, Nothing]),
    (&[ANYTHING],                                         [All, All, Nothing]),
    (&[Grant("read", "way"), DENY_PRIVATE],               [Reads, Nothing, Nothing]),
    (&[HIDE_PRIVATE],                                     [All, Nothing, Nothing]),
];

/// The folder of each store that holds the tree.
const TOP: &str = "top";

fn to_rules(case: &[Rule], top: &Path) -> Rules {
    let mut rules = Rules::default();
    let mut tokens = vec![Token::default()];
    for &rule in case {
        let token = tokens.last_mut().unwrap();
        match rule {
            Grant(operation, path) => rules.grants.push(rules::Grant {
                operation,
                path: Some(top.join(path)),
            }),
            GrantScheme(operation) => rules.grants.push(rules::Grant {
                operation,
                path: None,
            }),
            Read(path) => token.read.push(top.join(path)),
            Write(path) => token.write.push(top.join(path)),
            Hide(glob) => token.hide.push(glob.to_owned()),
            Child => tokens.push(Token::default()),
            Deny(scope, operation, glob) => rules.policies.push(Policy {
                scope,
                operation,
                glob: top.join(glob),
            }),
        }
    }

    if has_token(case) {
        rules.tokens = tokens;
    }
    rules
}

fn has_token(case: &[Rule]) -> bool {
    let mut rules = case.iter();
    rules.any(|rule| matches!(rule, Read(_) | Write(_) | Hide(_)))
}

/// Tries each case on each store, and fails with all that went wrong.
async fn try_cases(server: &Server, way: Way, stores: &[StoreKind], cases: &[Case]) {
    let mut faults = Vec::new();
    for &kind in stores {
        for &(case, [inside, private, outside]) in cases {
            let top = server.path_in(kind, TOP);
            let rules = to_rules(case, &top);
            let rights = Rights {
                inside,
                private,
                outside,
            };

            let store = server.store(kind, top, &rules);
            let trial = Trial::begin(server, way, store, &rules).await;
            for fault in trial.run(rights).await {
                faults.push(format!("{way:?}, {kind:?}, {case:?}: {fault}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn try_on_daemon(way: Way, stores: &[StoreKind], cases: &[Case]) {
    let server = Server::daemon(Site::new(), "").await;
    try_cases(&server, way, stores, cases).await;
}

#[tokio::test]
async fn grants_and_policies_bind_the_websocket() {
    try_on_daemon(Way::WebSocket, &StoreKind::ALL, GRANTS_AND_POLICIES).await;
}

#[tokio::test]
async fn tokens_bind_the_websocket() {
    try_on_daemon(Way::WebSocket, &StoreKind::ALL, TOKENS).await;
}

#[tokio::test]
async fn a_grant_of_one_operation_on_a_path_opens_just_that() {
    try_on_daemon(Way::WebSocket, &StoreKind::ALL, SINGLE_OPERATIONS).await;
}

#[tokio::test]
async fn grants_and_policies_bind_a_session() {
    let server = Server::embedded(Site::new(), Files::new()).await;
    try_cases(&server, Way::Session, &StoreKind::ALL, GRANTS_AND_POLICIES).await;
}

#[tokio::test]
async fn tokens_bind_a_session() {
    let server = Server::embedded(Site::new(), Files::new()).await;
    try_cases(&server, Way::Session, &StoreKind::ALL, TOKENS).await;
}

#[tokio::test]
async fn grants_and_policies_bind_webdav() {
    try_on_daemon(Way::WebDav, &StoreKind::ALL, GRANTS_AND_POLICIES).await;
}

#[tokio::test]
async fn tokens_bind_webdav() {
    try_on_daemon(Way::WebDav, &StoreKind::ALL, TOKENS).await;
}

#[tokio::test]
async fn every_rule_binds_streamed_content() {
    let cases = [GRANTS_AND_POLICIES, TOKENS].concat();
    try_on_daemon(Way::Content, &StoreKind::ALL, &cases).await;
}

#[tokio::test]
async fn every_rule_binds_the_bridge() {
    let cases = [GRANTS_AND_POLICIES, TOKENS].concat();
    let homes = [StoreKind::OwnHome, StoreKind::TeamFolder];
    try_on_daemon(Way::Bridge, &homes, &cases).await;
}

/// Each call starts a process, so this tries little.
#[tokio::test]
async fn alcovectl_is_bound_as_its_token_is() {
    let server = Server::daemon(Site::new(), "").await;
    let way = Way::Alcovectl;
    try_cases(&server, way, &[StoreKind::File], &[AGENT]).await;
    try_cases(&server, way, &[StoreKind::TeamFolder], &[CONTRACTOR]).await;
}

#[tokio::test]
async fn the_mcp_server_is_bound_as_its_token_is() {
    try_on_daemon(Way::Mcp, &StoreKind::ALL, &[AGENT, CONTRACTOR]).await;
}

/// Makes the folder that is to be a host's root, which must be there at its start.
fn make_root(site: &Site) -> PathBuf {
    let root = site.path(TOP).join(INSIDE);
    std::fs::create_dir_all(&root).unwrap();
    root
}

#[tokio::test]
async fn file_roots_bind_a_session() {
    let site = Site::new();
    let files = Files::new().roots([make_root(&site)]);
    let server = Server::embedded(site, files).await;
    try_cases(&server, Way::Session, &[StoreKind::File], UNDER_FILE_ROOTS).await;
}

#[tokio::test]
async fn file_roots_bind_everybody_on_a_daemon() {
    let site = Site::new();
    let config = format!("files.roots = [{:?}]", make_root(&site));
    let server = Server::daemon(site, &config).await;

    for way in [Way::WebSocket, Way::WebDav, Way::Content, Way::Mcp] {
        try_cases(&server, way, &[StoreKind::File], UNDER_FILE_ROOTS).await;
    }
}
