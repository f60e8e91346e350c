//! The module `files`.

use std::time::SystemTime;

use alcove_guest::files::{Home, InTeam, Info, Object};
use alcove_guest::{Condition, Kind, Result};

pub fn homes() {
    let _: Home = Home::own();
    let _: Home = Home::of_caller();
    let _: fn(&Home, &str) -> InTeam = Home::in_team;
}

pub fn files(home: &Home, path: &str, data: &[u8]) {
    let _: Result<Object> = home.read(path);
    let _: Result<Info> = home.stat(path);
    let _: Result<String> = home.write(path, data, Condition::Any);
    let _: Result<()> = home.delete(path, Condition::Any, true);
    let _: Result<()> = home.mkdir(path);
    let _: Result<()> = home.rename(path, path, true);
    let _: Result<()> = home.copy(path, path, true);
    let _: Result<Vec<Info>> = home.list(path, true);
}

pub fn index(home: &Home, name: &str, data: &[u8]) {
    let _: Result<Object> = home.index_get(name);
    let _: Result<String> = home.index_put(name, data, Condition::Any);
    let _: Result<Vec<Info>> = home.index_list(name);
    let _: Result<()> = home.index_delete(name, Condition::Any);
}

pub fn object(object: Object) {
    let _: Vec<u8> = object.data;
    let _: String = object.version;
}

pub fn info(info: Info) {
    let _: String = info.path;
    let _: Kind = info.kind;
    let _: u64 = info.size;
    let _: Option<String> = info.version;
    let _: Option<SystemTime> = info.modified;
}
