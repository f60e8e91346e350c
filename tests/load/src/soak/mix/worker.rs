//! The client of the `mix` scenario. It takes a token, works until that ends, makes sure that it is
//! refused from then on, and takes the next.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::action::Action;
use super::context::{Context, Event};
use super::files::{Atomicity, Files, Step, describe};
use super::setup::{self, ARCHIVE, Assignment, CORPUS_TEXTS, CORPUS_WORD, numbered_lines};
use super::token::{Ending, Token, is_refusal};
use super::ways::{self, Session};
use crate::call::{Call, Content};
use crate::client::Client;
use crate::fairness::users;
use crate::socket::TIMEOUT;
use crate::{Result, ensure};

/// The name of each file that a worker writes starts with this.
pub const FILE_PREFIX: &str = "file-";

/// Each file starts with one of these, so that a search for one finds only some of the files.
const WORDS: [&str; 2] = ["amber", "birch"];

// A folder's size stays between these, so that there is always a file to pick.
const MIN_FILES: usize = 4;
const MAX_FILES: usize = 12;

/// The most lines of an ordinary file.
const MAX_SMALL_LINES: usize = 100;

/// The lines of a large file, which come to about 600 KiB. That is over two chunks of a stream.
const LARGE_LINES: usize = 30_000;

const MIN_LIFETIME_MILLIS: u64 = 1000;
const MAX_LIFETIME_MILLIS: u64 = 4000;

/// The longest pause between two actions. It is short, so that a token often ends during a request.
const MAX_PAUSE_MILLIS: u64 = 20;

/// What a worker leaves for the checks that follow the run.
pub struct Record {
    pub assignment: Assignment,
    pub files: Files,
    /// Every token that it had. They have all ended.
    pub tokens: Vec<Token>,
    /// The most actions that other workers completed while this one completed none.
    pub longest_wait: u64,
}

/// One way in, used on one folder.
pub struct Worker<'a> {
    context: &'a Context<'a>,
    assignment: Assignment,
    rng: Rng,
    /// A connection with the person's own token. It makes the narrowed tokens, and reads each
    /// change back, so that no cache of the way in can hide a lost write.
    owner: Client,
    files: Files,
    /// The actions that are left of a shuffled round of all kinds, so that none is passed over.
    round: Vec<Action>,
    /// It counts up, and makes each name and each content unique.
    serial: u64,
    /// The run's total of actions when this worker last got an answer.
    last_progress: u64,
    longest_wait: u64,
}

impl<'a> Worker<'a> {
    /// Connects as the person, and creates the worker's folder.
    pub fn new(context: &'a Context, assignment: Assignment, rng: Rng) -> Result<Self> {
        let folder = assignment.folder(context.dir);
        let mut owner = users::connect(context.daemon, assignment.person)?;
        owner.call(&Call::with_uri("resourceMkdir", &folder))?;
        Ok(Self {
            context,
            assignment,
            rng,
            owner,
            files: Files::new(folder),
            round: Vec::new(),
            serial: 0,
            last_progress: 0,
            longest_wait: 0,
        })
    }

    /// Works with one token after another until the run's time is up.
    pub fn run(mut self) -> Result<Record> {
        let mut tokens = Vec::new();
        while !self.context.time_left().is_zero() {
            self.prepare_folder()?;
            let (ending, lifetime) = self.plan_token(tokens.len());
            let roots = self.assignment.token_roots(self.context.dir);
            let token = Token::create(&mut self.owner, roots, ending, lifetime)?;

            self.use_token(&token)?;
            tokens.push(token);
        }

        // If the last call were answered twice, the second response would come before this one.
        self.owner.call(&Call::ping())?;
        Ok(Record {
            assignment: self.assignment,
            files: self.files,
            tokens,
            longest_wait: self.longest_wait,
        })
    }

    /// Makes up for the files that have come into doubt. This happens between two sessions, because
    /// a mount takes a moment to see what another client has changed.
    fn prepare_folder(&mut self) -> Result {
        self.files.drop_old_doubts(&mut self.owner)?;
        while self.files.count() < MIN_FILES {
            let name = self.new_name();
            let content = self.small_content();
            self.owner
                .call(&Call::write(&self.files.uri(&name), &content))?;
            self.files.apply(&[Step::write(name, &content)]);
        }
        Ok(())
    }

    /// Decides how and when the token with this number ends.
    fn plan_token(&mut self, number: usize) -> (Ending, Duration) {
        if self.assignment.is_bystander() {
            return (Ending::Revocation, self.context.time_left());
        }
        let ending = if (self.assignment.index + number).is_multiple_of(2) {
            Ending::Expiry
        } else {
            Ending::Revocation
        };
        let millis = self.rng.u64(MIN_LIFETIME_MILLIS..MAX_LIFETIME_MILLIS);
        (ending, Duration::from_millis(millis))
    }

    /// Works while another thread ends the token, and then checks that nothing works any more.
    fn use_token(&mut self, token: &Token) -> Result {
        let context = self.context;
        let assignment = self.assignment;
        let maker = users::connect(context.daemon, assignment.person)?;

        let session = thread::scope(|scope| -> Result<_> {
            let ender = scope.spawn(|| token.end_in_time(maker));
            // On a busy machine, a short token can end before the session has begun.
            let mut session = unless_refused(ways::open(context, assignment, token))?;
            self.end_wait();
            if let Some(session) = &mut session {
                self.work(session.as_mut(), token, || ender.is_finished())?;
            }
            ender.join().map_err(|_| "ending a token panicked")??;
            Ok(session)
        })?;

        if let Some(mut session) = session {
            for action in assignment.way.actions() {
                self.expect_refusal(session.as_mut(), token, action)?;
            }
            session.close()?;
            context.record(assignment.way, Event::TokenEnded(token.ending));
        }
        Ok(())
    }

    /// Performs actions until one is refused, or until `is_over`.
    fn work(
        &mut self,
        session: &mut dyn Session,
        token: &Token,
        is_over: impl Fn() -> bool,
    ) -> Result {
        while !is_over() {
            let action = self.next_action();
            let outcome = self.attempt(session, token, action)?;
            self.end_wait();
            if outcome.is_none() {
                break;
            }
            self.context
                .record(self.assignment.way, Event::Completed(action));
            thread::sleep(Duration::from_millis(self.rng.u64(..MAX_PAUSE_MILLIS)));
        }
        Ok(())
    }

    /// Notes that an answer has come, and how much the other workers got done since the last one.
    fn end_wait(&mut self) {
        let total = self.context.total_actions();
        self.longest_wait = self.longest_wait.max(total - self.last_progress);
        self.last_progress = total;
    }

    /// Fails unless `action` is refused with a token that has ended.
    ///
    /// [`Token::judge`] fails on the first request that is served. So this repeats only a read on a
    /// mount, which the kernel answers until the mount has heard of the end.
    fn expect_refusal(
        &mut self,
        session: &mut dyn Session,
        token: &Token,
        action: Action,
    ) -> Result {
        /// It is less than the minute after which a mount's cache lapses in any case.
        const MAX_CACHED_TIME: Duration = Duration::from_secs(TIMEOUT.as_secs() / 2);

        let start = Instant::now();
        while self.attempt(session, token, action)?.is_some() {
            ensure!(
                start.elapsed() < MAX_CACHED_TIME,
                "{action:?} still works {MAX_CACHED_TIME:?} after the token's end"
            );
            thread::sleep(Duration::from_millis(MAX_PAUSE_MILLIS));
        }
        Ok(())
    }

    fn next_action(&mut self) -> Action {
        loop {
            let Some(action) = self.round.pop() else {
                self.round = self.assignment.way.actions();
                self.rng.shuffle(&mut self.round);
                continue;
            };
            let count = self.files.count();
            return match action {
                Action::Create | Action::CreateLarge if count >= MAX_FILES => Action::Delete,
                Action::Delete if count <= MIN_FILES => Action::Create,
                action => action,
            };
        }
    }

    /// Performs `action`, and returns `None` if it was rightly refused.
    fn attempt(
        &mut self,
        session: &mut dyn Session,
        token: &Token,
        action: Action,
    ) -> Result<Option<()>> {
        let outcome = unless_refused(self.perform(session, token, action));
        outcome.map_err(|error| format!("{action:?}: {error}").into())
    }

    fn perform(&mut self, session: &mut dyn Session, token: &Token, action: Action) -> Result {
        let (name, old_content) = self.files.pick(&mut self.rng)?;
        let uri = self.files.uri(&name);

        match action {
            Action::Create => {
                let name = self.new_name();
                let content = self.small_content();
                self.write(session, token, name, &content)
            }
            Action::CreateLarge => {
                let name = self.new_name();
                let content = self.new_content(LARGE_LINES);
                self.write(session, token, name, &content)
            }
            Action::Replace => {
                let content = self.small_content();
                self.write(session, token, name, &content)
            }
            Action::ReplaceLocked => {
                let content = self.small_content();
                let steps = vec![Step::write(name, &content)];
                let request = || session.write_locked(&uri, &content);
                self.change(token, steps, Atomicity::Whole, request)
            }
            Action::Append => {
                let line = format!("appended {}\n", self.next_serial()).into_bytes();
                let content = [&old_content, line.as_slice()].concat().into();
                let steps = vec![Step::write(name, &content)];
                let request = || session.append(&uri, &line);
                self.change(token, steps, Atomicity::Whole, request)
            }
            Action::Move => {
                let new_name = self.new_name();
                let destination = self.files.uri(&new_name);
                let steps = vec![Step::write(new_name, &old_content), Step::remove(name)];
                let request = || session.rename(&uri, &destination);
                self.change(token, steps, Atomicity::Whole, request)
            }
            Action::Delete => {
                let steps = vec![Step::remove(name)];
                self.change(token, steps, Atomicity::Whole, || session.delete(&uri))
            }
            Action::Read => check_read(session, &uri, &old_content),
            Action::ReadArchive => {
                let index = self.rng.usize(..CORPUS_TEXTS);
                let member = format!("zip:///{ARCHIVE}/{index}");
                check_read(session, &member, &setup::corpus_text(index))
            }
            Action::List => {
                let names = session.list(&self.files.folder)?;
                self.files.check_names(names, "")
            }
            Action::Search => {
                let word = self.pick_word();
                let names = session.search(&self.files.folder, word)?;
                self.files.check_names(names, word)
            }
            Action::AbandonUpload => session.abandon_upload(&uri, &mut self.rng),
            Action::AbandonSearch => {
                let corpora = setup::corpus_uris(self.context.dir);
                let corpus = &corpora[self.rng.usize(..corpora.len())];
                session.abandon_search(corpus, CORPUS_WORD, &mut self.rng)
            }
        }
    }

    fn write(
        &mut self,
        session: &mut dyn Session,
        token: &Token,
        name: String,
        content: &Content,
    ) -> Result {
        let uri = self.files.uri(&name);
        let steps = vec![Step::write(name, content)];
        let atomicity = self.assignment.way.write_atomicity();
        self.change(token, steps, atomicity, || session.write(&uri, content))
    }

    /// Runs a request that makes `steps`, brings the model up to date, and reads the files back.
    fn change(
        &mut self,
        token: &Token,
        steps: Vec<Step>,
        atomicity: Atomicity,
        request: impl FnOnce() -> Result,
    ) -> Result {
        let had_ended = token.has_ended();
        let result = request();
        match &result {
            Ok(()) => self.files.apply(&steps),
            // A request that was sent after the token's end must have changed nothing.
            Err(error) if is_refusal(error) && had_ended => {}
            Err(_) => {
                self.files.doubt(steps, atomicity);
                return result;
            }
        }
        for step in &steps {
            self.files.check_file(&mut self.owner, &step.name)?;
        }
        result
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn new_name(&mut self) -> String {
        format!("{FILE_PREFIX}{}", self.next_serial())
    }

    fn pick_word(&mut self) -> &'static str {
        WORDS[self.rng.usize(..WORDS.len())]
    }

    fn small_content(&mut self) -> Content {
        let lines = self.rng.usize(1..=MAX_SMALL_LINES);
        self.new_content(lines)
    }

    fn new_content(&mut self, lines: usize) -> Content {
        let label = format!("{} {}", self.pick_word(), self.next_serial());
        numbered_lines(&label, lines).into()
    }
}

fn check_read(session: &mut dyn Session, uri: &str, expected: &[u8]) -> Result {
    let found = session.read(uri)?;
    ensure!(
        found == expected,
        "{uri} gave {}, and not {}",
        describe(Some(&found)),
        describe(Some(expected))
    );
    Ok(())
}

/// Turns a refusal of the token into `None`, and passes every other error on.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if is_refusal(&error) => Ok(None),
        Err(error) => Err(error),
    }
}
