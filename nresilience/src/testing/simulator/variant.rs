//! The policy on each edge of a graph.

use std::ptr;

use super::check::Problems;
use super::topology::{Role, Topology};
use super::{Client, InvalidScenario};
use crate::Policy;

/// One way to set up a [`Graph`](super::Graph): a policy for each edge, and the services
/// that tell their callers not to retry.
///
/// ```
/// use nresilience::Policy;
/// use nresilience::testing::simulator::Variant;
///
/// static HTTP: Policy = Policy::http().ambient_deadline(true).build();
/// static BATCH: Policy = Policy::batch().build();
/// static DATABASE: Policy = Policy::database().build();
///
/// let proposal = Variant::new(&HTTP)
///     .label("proposal")
///     .calls_from("backfill", &BATCH)
///     .edge("orders", "database", &DATABASE);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Variant<'a> {
    label: String,
    default: Client<'a>,
    choices: Vec<Choice<'a>>,
    all_advise: bool,
    advisers: Vec<String>,
}

#[derive(Clone, Debug)]
struct Choice<'a> {
    from: String,
    /// Without one, it is for all the caller's edges.
    to: Option<String>,
    client: Client<'a>,
}

impl<'a> Variant<'a> {
    /// Every edge uses this `&Policy` or [`Client`], unless it is given another.
    pub fn new(default: impl Into<Client<'a>>) -> Self {
        let default = default.into();
        Self {
            label: default.label.clone(),
            default,
            choices: Vec::new(),
            all_advise: false,
            advisers: Vec::new(),
        }
    }

    /// What tables and pictures call it. Default: the label of its default client.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    /// The client for the calls that an entry or service makes, where [`edge`](Self::edge)
    /// gives none.
    pub fn calls_from(self, caller: impl Into<String>, client: impl Into<Client<'a>>) -> Self {
        self.choose(caller.into(), None, client.into())
    }

    /// The client for one edge, in place of any that it was given before.
    pub fn edge(
        self,
        caller: impl Into<String>,
        service: impl Into<String>,
        client: impl Into<Client<'a>>,
    ) -> Self {
        self.choose(caller.into(), Some(service.into()), client.into())
    }

    fn choose(mut self, from: String, to: Option<String>, client: Client<'a>) -> Self {
        self.choices.push(Choice { from, to, client });
        self
    }

    /// Every service that fails a request tells its caller not to retry, if a call that it
    /// made has used up its retries or done unrepeatable work. The rule is that of the server
    /// layer's option of this name.
    pub fn send_retry_advice(mut self) -> Self {
        self.all_advise = true;
        self
    }

    /// As [`send_retry_advice`](Self::send_retry_advice), for one service.
    pub fn send_retry_advice_from(mut self, service: impl Into<String>) -> Self {
        self.advisers.push(service.into());
        self
    }

    pub(super) fn wire<'w>(
        &'w self,
        topology: &'w Topology<'w>,
    ) -> Result<Wiring<'w>, InvalidScenario> {
        self.check(topology)?;
        let Topology { nodes, edges, .. } = topology;
        let client = |&(from, to): &(usize, usize)| {
            let choices = self.choices.iter();
            let fitting = choices.filter(|it| it.fits(nodes[from].name, nodes[to].name));
            // Of equals, it gives the last.
            let best = fitting.max_by_key(|it| it.to.is_some());
            best.map_or(&self.default, |it| &it.client)
        };
        let clients: Vec<_> = edges.iter().map(client).collect();
        let with_same_breaker = |edge: usize| {
            let (clients, owner) = (&clients, clients[edge].policy.breaker_owner());
            (0..edges.len()).filter(move |&other| {
                edges[other].0 == edges[edge].0
                    && ptr::eq(clients[other].policy.breaker_owner(), owner)
            })
        };
        let is_keyed = |edge: usize| {
            let has_same_policy =
                |other: usize| ptr::eq(clients[other].policy, clients[edge].policy);
            !clients[edge].shares_state
                && with_same_breaker(edge).any(|other| other != edge && has_same_policy(other))
        };
        let link = |edge: usize| Link {
            client: clients[edge],
            is_keyed: is_keyed(edge),
            breaker: (with_same_breaker(edge))
                .find(|&other| !is_keyed(edge) && !is_keyed(other))
                .unwrap_or(edge),
        };
        let advises = |name| self.all_advise || self.advisers.iter().any(|it| it == name);
        Ok(Wiring {
            topology,
            label: &self.label,
            links: (0..edges.len()).map(link).collect(),
            advises: nodes.iter().map(|node| advises(node.name)).collect(),
        })
    }

    fn check(&self, topology: &Topology<'_>) -> Result<(), InvalidScenario> {
        let (Topology { nodes, edges, .. }, label) = (topology, &self.label);
        let mut problems = Problems::default();
        for choice @ Choice { from, to, .. } in &self.choices {
            if !(edges.iter()).any(|edge| choice.fits(nodes[edge.0].name, nodes[edge.1].name)) {
                let to = to
                    .as_ref()
                    .map_or(String::new(), |to| format!(" to {to:?}"));
                problems.add(format!(
                    "the variant {label:?} has a client for calls from {from:?}{to}, but there are none"
                ));
            }
        }
        for name in &self.advisers {
            if !(nodes.iter()).any(|it| it.name == name && matches!(it.role, Role::Service(_))) {
                problems.add(format!(
                    "the variant {label:?} sends retry advice from {name:?}, which is not a service"
                ));
            }
        }
        problems.or(())
    }
}

impl Choice<'_> {
    fn fits(&self, from: &str, to: &str) -> bool {
        self.from == from && self.to.as_ref().is_none_or(|held| held == to)
    }
}

impl<'a> From<Client<'a>> for Variant<'a> {
    fn from(client: Client<'a>) -> Self {
        Self::new(client)
    }
}

impl<'a> From<&'a Policy> for Variant<'a> {
    fn from(policy: &'a Policy) -> Self {
        Self::new(policy)
    }
}

/// A variant laid over a graph: all that a run needs but its seed.
pub(super) struct Wiring<'a> {
    pub(super) topology: &'a Topology<'a>,
    pub(super) label: &'a str,
    /// One for each edge.
    pub(super) links: Vec<Link<'a>>,
    /// One for each node.
    pub(super) advises: Vec<bool>,
}

pub(super) struct Link<'a> {
    pub(super) client: &'a Client<'a>,
    /// Whether its calls have their service as a key. They do only where the caller has the
    /// policy on another edge too, so that elsewhere `admit` can read the policy's own state.
    pub(super) is_keyed: bool,
    /// The first of the edges that use its breaker.
    pub(super) breaker: usize,
}
