//! An action as one agent has it: hidden, or narrowed, by the terms in its policy.

mod enforce;
mod narrow;
mod sites;

use std::sync::Arc;
use std::time::Duration;

pub(super) use self::enforce::{absent, breaches, fill_in};
pub use self::sites::parts as name_parts;
use super::shape::{Shape, type_of};
use ctxfs_core::action::{
    Action, Call, CallOption, Failure, Interface, Operation, Options, Request,
};
use ctxfs_core::policy::{BUILT_INS, Limit, Policy, Rule, Terms};

/// The action as this agent has it, if at all.
pub fn offer(policy: &Policy, action: &Arc<Action>) -> Option<Arc<Action>> {
    let path = action.path();
    let unsuffixed = action.unsuffixed_path();
    let is_hidden = unsuffixed != path && policy.hides(unsuffixed.as_ref());
    if is_hidden || !policy.has_action(&path, action.effect) {
        return None;
    }
    let terms = policy.terms(&path, &unsuffixed);
    if terms == Terms::default() {
        return Some(action.clone());
    }
    if terms.limits.iter().any(|limit| hidden_for_lack(limit, action).is_some()) {
        return None;
    }
    Some(action.with_operation(Narrowed { original: action.clone(), terms }))
}

/// The rule for whose argument a limit hides an action that it covers.
pub fn hidden_for_lack<'a>(limit: &'a Limit, action: &Action) -> Option<&'a Rule> {
    if !limit.hides_lacking || action.path().starts_with(BUILT_INS) {
        return None;
    }
    limit.rules.iter().find(|rule| !has_argument(action, rule))
}

pub fn has_argument(action: &Action, rule: &Rule) -> bool {
    !sites::declared(&action.interface().input, rule).is_empty()
}

/// Whether the rule asks for a type that the action's argument cannot have.
pub fn has_other_type(action: &Action, rule: &Rule) -> bool {
    let input = &action.interface().input;
    let wanted = Shape::of(&rule.schema);
    let values = wanted.choices().into_iter().chain(rule.constant());
    let types: Vec<_> =
        wanted.types().into_iter().chain(values.map(|value| -> &str { type_of(value) })).collect();
    sites::declared(input, rule).iter().any(|site| {
        let shape = site.iter().fold(Shape::of(input), |parent, step| {
            let shape = parent.property(&step.name);
            if step.is_list { shape.items() } else { shape }
        });
        let is_allowed = |name: &&str| match *name {
            "integer" | "number" => shape.allows_type("integer") || shape.allows_type("number"),
            name => shape.allows_type(name),
        };
        !types.is_empty() && !types.iter().any(is_allowed)
    })
}

struct Narrowed {
    original: Arc<Action>,
    terms: Terms,
}

// A method that is left to its default would silently differ from the original's.
#[deny(clippy::missing_trait_methods)]
impl Operation for Narrowed {
    fn interface(&self) -> Interface {
        let Interface { description, input, output, .. } = self.original.interface();
        Interface {
            description: description.clone(),
            input: narrow::input(input, &self.terms),
            output: output.clone(),
            ..Interface::default()
        }
    }

    fn narrows(&self) -> Option<(&Action, &Terms)> {
        Some((&self.original, &self.terms))
    }

    fn timeout(&self) -> Option<Duration> {
        self.original.operation.timeout()
    }

    fn options(&self) -> Vec<CallOption> {
        self.original.operation.options()
    }

    fn yielding_options(&self) -> Vec<CallOption> {
        self.original.operation.yielding_options()
    }

    fn pages_by(&self, argument: &str) -> bool {
        self.original.operation.pages_by(argument)
    }

    fn advertised_options(&self) -> Vec<(CallOption, Vec<&str>)> {
        self.original.operation.advertised_options()
    }

    fn takes_upload(&self, argument: &str, options: &Options) -> bool {
        self.original.operation.takes_upload(argument, options)
    }

    fn names_file(&self, argument: &str) -> bool {
        self.original.operation.names_file(argument)
    }

    fn has_raw_body(&self, call: &Call) -> bool {
        self.original.operation.has_raw_body(call)
    }

    fn is_question(&self) -> bool {
        self.original.operation.is_question()
    }

    fn private_arguments(&self) -> &[&str] {
        self.original.operation.private_arguments()
    }

    fn has_private_output(&self) -> bool {
        self.original.operation.has_private_output()
    }

    fn problems(&self, call: &Call) -> Vec<String> {
        self.original.operation.problems(call)
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        self.original.operation.prepare(call)
    }
}
