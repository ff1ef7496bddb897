//! An exporter into memory, and a trace as lines of text.

use std::fmt::Write;
use std::sync::{Mutex, Once};

use opentelemetry::Value;
use opentelemetry::trace::{SpanId, SpanKind, Status, TraceContextExt, TraceId, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

// One subscriber serves every test, and each has a trace of its own. With a subscriber for
// each, whether a callsite is enabled would depend on which test reached it first.
static EXPORTED: Mutex<Vec<SpanData>> = Mutex::new(Vec::new());

#[derive(Debug)]
struct InMemory;

impl SpanExporter for InMemory {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        EXPORTED.lock().unwrap().extend(batch);
        Ok(())
    }
}

fn subscribe() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let provider = SdkTracerProvider::builder().with_simple_exporter(InMemory);
        let layer = tracing_opentelemetry::layer()
            .with_tracer(provider.build().tracer("tests"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false);
        let subscriber = tracing_subscriber::registry().with(LevelFilter::INFO);
        subscriber.with(layer).init();
    });
}

/// The spans of one trace that have closed, in the order in which they did.
pub(crate) struct Trace(pub(crate) Vec<SpanData>);

/// Runs `work` in a new trace, and checks that it has left no span open.
pub(crate) async fn traced(work: impl Future) -> Trace {
    subscribe();
    let root = info_span!(parent: None, "root");
    let id = trace_id(&root);
    work.instrument(root).await;
    let trace = Trace::of(id);
    // A span stays open while one inside it does.
    assert_eq!(trace.closed().last(), Some(&"root"), "a span is still open");
    trace
}

fn trace_id(span: &Span) -> TraceId {
    span.context().span().span_context().trace_id()
}

impl Trace {
    fn of(id: TraceId) -> Self {
        let exported = EXPORTED.lock().unwrap();
        let own = (exported.iter()).filter(|span| span.span_context.trace_id() == id);
        Self(own.cloned().collect())
    }

    /// The current trace, as far as it has been exported.
    pub(crate) fn so_far() -> Self {
        Self::of(trace_id(&Span::current()))
    }

    pub(crate) fn closed(&self) -> Vec<&str> {
        self.0.iter().map(|span| &*span.name).collect()
    }

    /// The first span to have closed with this name.
    pub(crate) fn span(&self, name: &str) -> &SpanData {
        self.0.iter().find(|span| span.name == name).unwrap()
    }

    /// The spans under the root with these of their attributes, in the order in which they began.
    pub(crate) fn tree(&self, keys: &[&str]) -> Vec<String> {
        let mut lines = Vec::new();
        self.add_children(
            self.span("root").span_context.span_id(),
            0,
            keys,
            &mut lines,
        );
        assert_eq!(lines.len(), self.0.len() - 1, "a span has lost its parent");
        lines
    }

    fn add_children(&self, parent: SpanId, depth: usize, keys: &[&str], lines: &mut Vec<String>) {
        let mut children = Vec::from_iter(self.0.iter().filter(|it| it.parent_span_id == parent));
        children.sort_by_key(|span| span.start_time);
        for span in children {
            lines.push("  ".repeat(depth) + &line(span, keys));
            self.add_children(span.span_context.span_id(), depth + 1, keys, lines);
        }
    }
}

/// Stands for every attribute, and the description of the status.
pub(crate) const ALL: &[&str] = &["*"];

/// How each span ended.
pub(crate) const ENDS: &[&str] = &["nresilience.outcome", "error.type"];

fn line(span: &SpanData, keys: &[&str]) -> String {
    let mut line = span.name.to_string();
    if span.span_kind != SpanKind::Internal {
        write!(line, " ({:?})", span.span_kind).unwrap();
    }
    for attribute in &span.attributes {
        let key = attribute.key.as_str();
        match &attribute.value {
            _ if keys != ALL && !keys.contains(&key) => Ok(()),
            Value::String(text) if keys == ALL => write!(line, " {key}={:?}", text.as_str()),
            value if keys == ALL => write!(line, " {key}={value}"),
            value => write!(line, " {value}"),
        }
        .unwrap();
    }
    match &span.status {
        Status::Unset => line,
        Status::Ok => line + " OK",
        Status::Error { description } if keys == ALL => format!("{line} ERROR({description})"),
        Status::Error { .. } => line + " ERROR",
    }
}

/// The names of the events in `span`.
pub(crate) fn events(span: &SpanData) -> Vec<&str> {
    span.events.iter().map(|event| &*event.name).collect()
}
