//! COPY and MOVE, each of which is one call of the pipeline for a whole tree.
//!
//! WebDAV replaces whatever is at the destination, where the pipeline replaces only a file with a
//! file. Anything else is first moved aside, and deleted only once the call has succeeded. If the
//! call fails, it is moved back.

use std::sync::Arc;

use alcove_core::resource::{
    Error, ErrorKind, Kind, NamespacePath, Operation, Result, Shape, Transfer, Uri, Verb,
};
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use uuid::Uuid;

use super::conditions::Effect;
use super::read::Links;
use super::refusal::{DavResult, Refusal};
use super::{Dav, Depth};

/// How the name begins under which a destination waits to be deleted. The second is for a caller
/// from whom dotfiles are hidden.
const ASIDE_PREFIXES: [&str; 2] = [".replaced-", "replaced-"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Move,
    Copy,
    /// A copy of a folder with `Depth: 0`, which leaves out what is in it.
    CopyEmpty,
}

/// A copy or a move, with both its ends.
struct Plan {
    action: Action,
    source: Uri,
    destination: Uri,
    destination_path: NamespacePath,
}

impl Dav {
    pub(super) async fn copy(self: &Arc<Self>, body: Body) -> DavResult<Response> {
        self.require_no_body(body).await?;
        self.transfer(Action::Copy, Links::Follow).await
    }

    pub(super) async fn rename(self: &Arc<Self>, body: Body) -> DavResult<Response> {
        self.require_no_body(body).await?;
        self.transfer(Action::Move, Links::Keep).await
    }

    async fn transfer(self: &Arc<Self>, action: Action, links: Links) -> DavResult<Response> {
        let may_overwrite = self.may_overwrite()?;
        let mut plan = self.plan(action)?;
        let source_kind = self.stat(&plan.source, links).await?.kind;
        if source_kind == Kind::Directory {
            plan.action = action_on_folder(action, self.depth()?)?;
        }

        let existing = self.find(&plan.destination, Links::Keep).await?;
        let existing_kind = existing.map(|existing| existing.kind);
        if existing_kind.is_some() && !may_overwrite {
            return Err(exists_already(&plan));
        }
        self.check_transfer_locks(&plan, existing_kind).await?;

        let source_key = self.key_of(&plan.source).await?;
        let destination_key = self.key_of(&plan.destination).await?;
        let outcome = match (source_kind, existing_kind) {
            (Kind::File, None | Some(Kind::File)) => self.carry_out(&plan, !may_overwrite).await,
            (_, None) => self.carry_out(&plan, /* fail_if_exists */ true).await,
            (_, Some(_)) => self.replace(&plan).await,
        };
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Exists if !may_overwrite => exists_already(&plan),
            _ => Refusal::of_creation(error),
        })?;

        // A lock does not move with its resource. One on the destination covers what has come.
        if action == Action::Move {
            self.locks().forget_tree(&source_key);
        }
        if existing_kind.is_none() {
            return Ok(StatusCode::CREATED.into_response());
        }
        self.locks().forget_members(&destination_key);
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    fn may_overwrite(&self) -> DavResult<bool> {
        match self.header("overwrite")? {
            None | Some("T" | "t") => Ok(true),
            Some("F" | "f") => Ok(false),
            Some(_) => Err(Refusal::malformed_header("overwrite")),
        }
    }

    fn plan(&self, action: Action) -> DavResult<Plan> {
        let elsewhere = |message: &str| Refusal::new(StatusCode::BAD_GATEWAY, message);
        let Some(url) = self.header("destination")? else {
            return Err(Refusal::bad_request("the header Destination is missing"));
        };
        let Some(destination_path) = self.path_at(url)? else {
            return Err(elsewhere("the destination is not in this server's WebDAV"));
        };
        let source = self.uri_to_change(&self.path)?;
        let destination = self.uri_to_change(&destination_path)?;

        let is_one_root = source.scheme() == destination.scheme()
            && (source.authority() == destination.authority()
                || self.host().shape(source.scheme()) == Shape::Records);
        if !is_one_root {
            return Err(elsewhere(
                "a copy or a move stays within one folder of the top; download and upload instead",
            ));
        }
        if source.overlaps(&destination) {
            return Err(Refusal::forbidden(
                "the source and the destination are the same, or one is inside the other",
            ));
        }
        Ok(Plan {
            action,
            source,
            destination,
            destination_path,
        })
    }

    async fn check_transfer_locks(
        self: &Arc<Self>,
        plan: &Plan,
        existing: Option<Kind>,
    ) -> DavResult<()> {
        let tokens = self.check_conditions().await?;
        if plan.action == Action::Move {
            self.check_locks(&plan.source, Effect::AddOrRemove, &tokens)
                .await?;
        }
        let effect = match existing {
            Some(_) => Effect::Replace,
            None => Effect::AddOrRemove,
        };
        self.check_locks(&plan.destination, effect, &tokens).await
    }

    async fn carry_out(&self, plan: &Plan, fail_if_exists: bool) -> Result<()> {
        let transfer = Transfer {
            destination: plan.destination.clone(),
            fail_if_exists,
        };
        let verb = match plan.action {
            Action::Move => Verb::Move(transfer),
            Action::Copy => Verb::Copy(transfer),
            Action::CopyEmpty => {
                let path = &plan.destination_path;
                return self.make_folder(path, &plan.destination).await;
            }
        };
        self.perform(&plan.source, verb).await.map(drop)
    }

    /// Carries out a plan in the place of what is at its destination, as the module's header says.
    async fn replace(&self, plan: &Plan) -> Result<()> {
        // The delete comes last, when it would be too late to refuse the request.
        self.check_permitted(Operation::Delete, &plan.destination)
            .await?;
        self.check_permitted(Operation::Move, &plan.destination)
            .await?;
        if plan.action == Action::Move {
            self.check_permitted(Operation::Move, &plan.source).await?;
        }
        let (aside_path, aside) = self.place_aside(plan)?;
        let left_aside = format!("what was at the destination is left at {aside_path}");

        let is_source_reachable = async || self.stat(&plan.source, Links::Follow).await.is_ok();
        let was_source_reachable = is_source_reachable().await;
        self.move_to_new_name(&plan.destination, &aside).await?;

        let outcome = if was_source_reachable && !is_source_reachable().await {
            Err(Error::denied(
                "a link leads from the source into the destination, which would be destroyed",
            ))
        } else {
            self.carry_out(plan, /* fail_if_exists */ true).await
        };
        if let Err(error) = outcome {
            return match self.move_to_new_name(&aside, &plan.destination).await {
                Ok(()) => Err(error),
                Err(_) => Err(error.after_partial_change(left_aside)),
            };
        }

        match self.perform(&aside, Verb::Delete { recursive: true }).await {
            Ok(_) => Ok(()),
            Err(error) => Err(error.after_partial_change(format!("it is done, but {left_aside}"))),
        }
    }

    /// Returns a name beside the destination, from which it can be both deleted and moved back.
    fn place_aside(&self, plan: &Plan) -> Result<(NamespacePath, Uri)> {
        let access = self.access(&plan.destination);
        for prefix in ASIDE_PREFIXES {
            let name = format!("{prefix}{}", Uuid::new_v4().simple());
            let path = plan.destination_path.parent().join(name.as_bytes())?;
            if let Some(aside) = self.uri_at(&path)?
                && access.allows_removal(Operation::Delete, &aside)
                && access.allows_transfer(Operation::Move, &aside, &plan.destination)
            {
                return Ok((path, aside));
            }
        }
        Err(Error::denied(format!(
            "{} can be replaced only by somebody who may write beside it: delete it first",
            plan.destination_path
        )))
    }

    async fn move_to_new_name(&self, source: &Uri, destination: &Uri) -> Result<()> {
        let transfer = Transfer {
            destination: destination.clone(),
            fail_if_exists: true,
        };
        self.perform(source, Verb::Move(transfer)).await.map(drop)
    }
}

fn action_on_folder(action: Action, depth: Depth) -> DavResult<Action> {
    match (action, depth) {
        (_, Depth::Infinity) => Ok(action),
        (Action::Copy, Depth::Zero) => Ok(Action::CopyEmpty),
        _ => Err(Refusal::bad_request(
            "a folder is moved with Depth: infinity, and copied with that or with Depth: 0",
        )),
    }
}

fn exists_already(plan: &Plan) -> Refusal {
    let message = format!("{} already exists", plan.destination_path);
    Refusal::new(StatusCode::PRECONDITION_FAILED, message)
}
