use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::*;
use crate::resource::Operation::{Copy, Get, List, Move, Put};
use crate::resource::{Group, Operations, Shape, Uri};

/// Ana, who is on the project `web:site`.
struct Ana {
    memberships: Vec<String>,
    grants: Vec<Arc<Roots>>,
}

impl Identity for Ana {
    fn id(&self) -> &str {
        "ana"
    }

    fn memberships(&self) -> &[String] {
        &self.memberships
    }

    fn primary(&self) -> Option<&str> {
        None
    }

    fn can(&self, _: &str, _: &str) -> bool {
        false
    }

    fn path_grants(&self) -> &[Arc<Roots>] {
        &self.grants
    }
}

fn uri(text: &str) -> Uri {
    Uri::parse(text).unwrap()
}

fn granted(grants: &[(&str, &str)]) -> Caller {
    let mut roots = Roots::default();
    for (operation, root) in grants {
        roots.insert(&uri(root), Operations::from_name(operation).unwrap());
    }
    Caller::of_person(Arc::new(Ana {
        memberships: vec!["web:site".into()],
        grants: vec![Arc::new(roots)],
    }))
}

fn token_of(maker: &Caller, write: &[&str], hide: &[&str]) -> Caller {
    let write: Vec<_> = write.iter().copied().map(uri).collect();
    let hide: Vec<_> = hide.iter().map(ToString::to_string).collect();
    maker.clone().with_token(Arc::new(TokenScope {
        id: "1".into(),
        name: "agent".into(),
        narrowing: Narrowing::new(&[], &write, &hide).unwrap(),
        parent: maker.token().cloned(),
    }))
}

fn policy(pattern: &str) -> Policy {
    Policy::new(PolicyScope::All, &[pattern.to_owned()]).unwrap()
}

fn bound_by(policy: Policy) -> Caller {
    let everything = [
        "file:///",
        "x:",
        "home:///",
        "home://web",
        "home://web@acme",
    ];
    let policies = Policies::new(vec![policy]).unwrap();
    granted(&everything.map(|root| ("*", root))).with_policies(Arc::new(policies))
}

fn reads(caller: &Caller, text: &str) -> bool {
    caller.access().allows(Get, &uri(text))
}

#[test]
fn the_tops_of_file_are_where_all_the_rules_agree() {
    let ana = granted(&[("read", "/b"), ("read", "/a/x"), ("write", "/c")]);
    assert_eq!(ana.access().file_tops(List), [uri("/a/x"), uri("/b")]);

    let agent = token_of(&ana, &["/a", "/b/y", "/d"], &[]);
    assert_eq!(agent.access().file_tops(List), [uri("/a/x"), uri("/b/y")]);
}

#[test]
fn a_grant_covers_its_tree_and_shows_the_way_down() {
    let ana = granted(&[("read", "/srv/site")]);
    let reach = |operation, text| ana.access().reach(operation, &uri(text));

    assert_eq!(reach(List, "/srv/site/a/b"), Reach::Allowed);
    assert_eq!(reach(List, "/srv"), Reach::WayDown);
    assert_eq!(reach(List, "/"), Reach::WayDown);
    assert_eq!(reach(List, "/srv/site2"), Reach::None);
    assert_eq!(reach(Put, "/srv/site"), Reach::None);
}

#[test]
fn a_grant_covers_only_spellings_that_are_known_to_be_the_same() {
    let ana = granted(&[("read", "home:///"), ("read", "x:/a")]);
    assert!(reads(&ana, "home:///web/a"));
    assert!(!reads(&ana, "home://web/a"));
    assert!(!reads(&ana, "x://a/b"));
    let records = ana.access().with_shape(Shape::Records);
    assert!(records.allows(Get, &uri("x://a/b")));

    let ana = granted(&[("read", "home://web/notes")]);
    assert!(reads(&ana, "home://web@local/notes/a"));
    assert!(!reads(&ana, "home://web@acme/notes/a"));
    assert!(!reads(&ana, "home:///web/notes/a"));
}

#[test]
fn a_policy_covers_every_spelling_that_might_be_the_same() {
    for (pattern, denied, allowed) in [
        ("file:///**/.env", "/.env", "/.envrc"),
        ("file:///**/.env", "/a%0Ab/.env/c", "/a/env"),
        ("file:///**/dot.", "/a/dot.", "/a/dot"),
        ("file:///a%20b/[id]", "/a%20b/[id]/c", "/a%20b/x"),
        ("x:///a/*.pem", "x://a/k.pem", "x:///a/b/k.pem"),
        ("X://a", "x:///a/b", "x:///ab"),
        ("x:", "x://a", "/a"),
        ("home:///", "home:///a", "home://web/a"),
        ("home://web/a", "home://web@acme/a", "home:///web/a"),
        ("home://web@local/a", "home://web/a", "home://web@acme/a"),
        ("home://**/.env", "home:///.env", "home:///a"),
        ("home://**/.env", "home://web/a/.env", "home://web/a"),
    ] {
        let ana = bound_by(policy(pattern));
        assert!(!reads(&ana, denied), "{pattern} {denied}");
        assert!(reads(&ana, allowed), "{pattern} {allowed}");
    }
}

#[test]
fn a_policy_binds_only_in_its_scope_and_time() {
    let hour = Duration::from_secs(3600);
    let binds = |change: &dyn Fn(&mut Policy)| {
        let mut policy = policy("x:");
        change(&mut policy);
        !reads(&bound_by(policy), "x:/a")
    };

    assert!(binds(&|it| it.scope = PolicyScope::Team("web".into())));
    assert!(!binds(&|it| it.scope = PolicyScope::User("bo".into())));
    assert!(binds(&|it| it.until = Some(SystemTime::now() + hour)));
    assert!(!binds(&|it| it.until = Some(SystemTime::now() - hour)));
    assert!(!binds(&|it| it.from = Some(SystemTime::now() + hour)));
}

#[test]
fn a_policy_spares_the_operator_but_not_their_tokens() {
    let policies = Arc::new(Policies::new(vec![policy("x:")]).unwrap());
    let operator = Caller::operator().with_policies(policies);
    assert!(reads(&operator, "x:/a"));
    assert!(!reads(&token_of(&operator, &[], &[]), "x:/a"));
}

#[test]
fn a_token_is_bound_by_those_above_it() {
    let parent = token_of(&granted(&[("*", "/a")]), &["/"], &["a/b/key"]);
    let child = token_of(&parent, &["/a/b", "/c"], &[".env"]);

    assert!(reads(&child, "/a/b/sub/.env"));
    for text in ["/a/b/.env", "/a/b/key/1", "/a/x", "/c"] {
        assert!(!reads(&child, text), "{text}");
    }
}

#[test]
fn a_token_with_no_roots_hides_below_those_of_its_maker() {
    let ana = granted(&[("*", "/"), ("*", "/srv/site"), ("*", "home://web/notes")]);
    let agent = token_of(&ana, &[], &[".env"]);

    for text in ["/.env", "/srv/site/.env", "home://web@local/notes/.env"] {
        assert!(!reads(&agent, text), "{text}");
    }
    assert!(reads(&agent, "/srv/site/sub/.env"));
    assert!(!agent.access().allows_tree(Get, &uri("/srv")));
    assert!(agent.access().allows_tree(Get, &uri("/srv/site/sub")));
}

#[test]
fn a_rule_that_could_never_match_is_refused() {
    for glob in ["", "/srv/.env", "~/.env", "../a", "file:///a", "a//b", "[a"] {
        assert!(Narrowing::new(&[], &[], &[glob.into()]).is_err(), "{glob}");
    }
    for text in ["**/.env", "*:///a", "file://a/b", "x:/a/../b", "x:/{a"] {
        let parsed = Policy::new(PolicyScope::All, &[text.into()]);
        assert!(parsed.is_err(), "{text}");
    }
}

#[test]
fn a_tree_is_whole_only_where_no_glob_could_match() {
    let agent = token_of(&Caller::operator(), &["/r"], &["*.pem", "a/**/key"]);
    let is_whole = |text| agent.access().allows_tree(Get, &uri(text));
    assert!(is_whole("/r/b"));
    assert!(!is_whole("/r"));
    assert!(!is_whole("/r/a/b"));

    let ana = bound_by(policy("file:///r/*/key"));
    let is_whole = |text| ana.access().allows_tree(Get, &uri(text));
    assert!(is_whole("/s") && is_whole("/r/a/b"));
    assert!(!is_whole("/") && !is_whole("/r/a"));
}

#[test]
fn the_rules_name_all_that_a_way_down_lists() {
    let ana = granted(&[("*", "/srv/a/x"), ("*", "/opt")]);
    let agent = token_of(&ana, &["/srv/b"], &[]);
    let names = |text| Vec::from_iter(agent.access().names_in_rules(&uri(text)));

    assert_eq!(names("/"), [b"opt", b"srv"]);
    assert_eq!(names("/srv"), [b"a", b"b"]);
    assert!(names("/etc").is_empty());
}

#[test]
fn a_copy_leaves_out_what_cannot_be_read() {
    let leaves_out =
        |caller: &Caller, member| caller.access().copy_leaves_out(&uri("/w"), &uri(member));

    let mut unreadable = policy("file:///w/key");
    unreadable.operations = Get.into();
    let ana = bound_by(unreadable);
    assert!(leaves_out(&ana, "/w/key") && !leaves_out(&ana, "/w/a"));

    let in_drop_box = token_of(&granted(&[("write", "/w")]), &["/w"], &["key"]);
    assert!(leaves_out(&in_drop_box, "/w/key") && !leaves_out(&in_drop_box, "/w/a"));
}

#[test]
fn a_transfer_needs_both_ends_and_reveals_nothing() {
    let ana = granted(&[("read", "/r"), ("write", "/w"), ("*", "/rw")]);
    let may = |operation, from, to| {
        ana.access()
            .allows_transfer(operation, &uri(from), &uri(to))
    };

    assert!(may(Copy, "/r/a", "/rw/a"));
    assert!(may(Move, "/rw/a", "/w/a"));
    assert!(!may(Move, "/r/a", "/rw/a"));
    assert!(!may(Copy, "/rw/a", "/r/a"));
    assert!(!may(Copy, "/elsewhere", "/w/a"));
    assert!(!may(Copy, "/w/a", "/rw/a"));
}

#[test]
fn a_policy_on_one_operation_is_not_got_round_by_a_transfer() {
    let may = |denied, operation, from, to| {
        let mut policy = policy("x:/p");
        policy.operations = Operations::from_name(denied).unwrap();
        let ana = bound_by(policy);
        ana.access()
            .allows_transfer(operation, &uri(from), &uri(to))
    };

    assert!(may("write", Copy, "x:/p", "x:/a"));
    assert!(!may("copy", Copy, "x:/p", "x:/a"));
    assert!(!may("get", Move, "x:/p", "x:/a"));
    assert!(!may("delete", Move, "x:/p", "x:/a"));
    assert!(!may("put", Copy, "x:/a", "x:/p"));
}

#[test]
fn a_teams_way_down_is_the_same_however_the_team_is_spelled() {
    let ana = granted(&[("read", "home://web/a"), ("read", "home://web@local/b")]);
    for top in ["home://web", "home://web@local"] {
        let names = Vec::from_iter(ana.access().names_in_rules(&uri(top)));
        assert_eq!(names, [b"a", b"b"]);
    }
}

#[test]
fn a_provider_is_told_of_a_grant_by_path_only_where_it_reaches() {
    let ana = granted(&[("read", "x://a/b")]);
    let holds = |subject, operation, text, least| {
        ana.access().holds_at(subject, operation, &uri(text), least)
    };

    assert!(holds("x", "read", "x://a/b/c", Reach::Allowed));
    assert!(holds("x", "list", "x://a", Reach::WayDown));
    assert!(!holds("x", "list", "x://a", Reach::Allowed));
    for (subject, operation) in [("x", "write"), ("x", "admin"), ("*", "read"), ("y", "read")] {
        assert!(!holds(subject, operation, "x://a/b", Reach::WayDown));
    }
}

#[test]
fn a_token_holds_its_makers_grants_only_within_its_roots() {
    let agent = token_of(&Caller::operator(), &["x://a/b"], &[]);
    let holds = |subject, text| {
        agent
            .access()
            .holds_at(subject, "*", &uri(text), Reach::WayDown)
    };

    assert!(holds("*", "x://a/b"));
    assert!(!holds("*", "x://a") && !holds("*", "x://c") && !holds("y", "x://a/b"));
}

#[test]
fn a_policy_that_denies_writing_leaves_asking_to_read() {
    let mut read_only = policy("file:///w");
    read_only.operations = Operations::from_name("write").unwrap();
    let ana = bound_by(read_only);

    assert!(ana.access().allows_request(Group::Read, &uri("/w/a")));
    assert!(!ana.access().allows_request(Group::Write, &uri("/w/a")));
}
