//! Makes an action in `tools/ctx` out of a type that holds its arguments.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::alive;
use crate::trees::tools::BUILT_IN;
use crate::view::View;
use ctxfs_core::action::{
    Action, Call, Effect, Exit, Failure, Interface, Operation, Output, Request, Uploads,
};
use ctxfs_core::error::Error;

#[async_trait]
pub trait BuiltIn: DeserializeOwned + Send + 'static {
    const NAME: &str;
    const SUMMARY: &str;
    /// What the help says after the summary.
    const DETAILS: &str;
    const EFFECT: Effect;
    const TIMEOUT: Duration = Duration::from_secs(60);
    const IS_QUESTION: bool = false;
    const REQUIRED: &[&str];
    /// See [`Operation::private_arguments`].
    const PRIVATE: &[&str] = &[];
    /// See [`Operation::has_private_output`].
    const PRIVATE_OUTPUT: bool = false;
    /// See [`Operation::names_file`].
    const FILE: Option<&str> = None;

    /// The JSON Schema of each argument, by name.
    fn arguments() -> Value;

    /// For one that has a [`Self::FILE`].
    fn take_file(&mut self, _uploads: &Uploads) {}

    /// What a dry run prints below the arguments. It may wait for the store.
    fn dry_run(self, _view: &View) -> Result<String, Error> {
        Ok(String::new())
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure>;
}

pub fn action<B: BuiltIn>(view: &Weak<View>) -> Arc<Action> {
    Arc::new(Action {
        source: BUILT_IN.into(),
        group: None,
        name: B::NAME.to_owned(),
        unsuffixed: B::NAME.to_owned(),
        summary: B::SUMMARY.to_owned(),
        origin: "built in".to_owned(),
        effect: B::EFFECT,
        timeout: B::TIMEOUT,
        operation: Arc::new(InView::<B> { view: view.clone(), kind: PhantomData }),
        interface: OnceLock::new(),
    })
}

struct InView<B> {
    view: Weak<View>,
    kind: PhantomData<fn() -> B>,
}

impl<B: BuiltIn> Operation for InView<B> {
    fn interface(&self) -> Interface {
        Interface {
            description: format!("{}\n\n{}", B::SUMMARY, B::DETAILS),
            input: json!({
                "type": "object",
                "properties": B::arguments(),
                "required": B::REQUIRED,
                "additionalProperties": false,
            }),
            output: json!({}),
            ..Interface::default()
        }
    }

    fn names_file(&self, argument: &str) -> bool {
        B::FILE == Some(argument)
    }

    fn is_question(&self) -> bool {
        B::IS_QUESTION
    }

    fn private_arguments(&self) -> &[&str] {
        B::PRIVATE
    }

    fn has_private_output(&self) -> bool {
        B::PRIVATE_OUTPUT
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        let given = Value::Object(call.args.clone());
        let mut arguments = B::deserialize(&given)
            .map_err(|error| Failure::new(Exit::BadArguments, format!("{}: {error}", B::NAME)))?;
        arguments.take_file(&call.uploads);
        Ok(Box::new(Prepared { view: self.view.clone(), given, arguments }))
    }
}

struct Prepared<B> {
    view: Weak<View>,
    given: Value,
    arguments: B,
}

#[async_trait]
impl<B: BuiltIn> Request for Prepared<B> {
    fn preview(&self) -> String {
        format!("{} {:#}", B::NAME, self.given)
    }

    async fn dry_run(self: Box<Self>) -> Result<String, Failure> {
        let preview = self.preview();
        let view = alive(&self.view)?;
        let outcome = view.shares.work.clone().run(move || self.arguments.dry_run(&view)).await?;
        Ok(format!("{preview}\n{outcome}"))
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        self.arguments.run(alive(&self.view)?, output).await
    }
}
