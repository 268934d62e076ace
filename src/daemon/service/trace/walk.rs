//! Follows text through the graph, in either direction.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use indexmap::IndexMap;
use jiff::Timestamp;

use super::graph::{ContentId, Graph, Reading, RunId};

/// A run, and the moment in it that matters.
pub type Moment = (Timestamp, RunId);

/// The runs that the contents and moments came from, the latest first. Each comes with the time
/// until which what it saw counts. Also gives the contents on the way.
pub fn backward(
    graph: &Graph,
    mut contents: Vec<ContentId>,
    moments: Vec<Moment>,
) -> (IndexMap<RunId, Timestamp>, HashSet<ContentId>) {
    let mut queue = BinaryHeap::from(moments);
    let (mut runs, mut met) = (IndexMap::new(), HashSet::new());
    loop {
        while let Some(id) = contents.pop() {
            let content = &graph.contents[id];
            if met.insert(id) {
                queue.push((content.time, content.writer));
                contents.extend(content.parent);
            }
        }
        let Some((until, run)) = queue.pop() else { return (runs, met) };
        if runs.get(&run).is_none_or(|known| *known < until) {
            runs.insert(run, until);
            let ((agent, _), node) = graph.runs.get_index(run).expect("it came from the graph");
            for read in node.reads.iter().filter(|read| read.time <= until) {
                contents.extend(graph.content_of(read));
                let Some(writer) = unrecorded_writer(agent, read) else { continue };
                let others = graph.runs.iter().enumerate().filter(|(_, ((of, _), it))| {
                    of == writer && it.began < read.time && !it.marks.is_empty()
                });
                queue.extend(others.map(|(other, _)| (read.time, other)));
            }
        }
    }
}

/// The runs that the contents and moments went to, the earliest first. Each comes with the time
/// from which what it did counts. Also gives the contents on the way.
pub fn forward(
    graph: &Graph,
    mut contents: Vec<ContentId>,
    moments: Vec<Moment>,
) -> (IndexMap<RunId, Timestamp>, HashSet<ContentId>) {
    let mut children = HashMap::<_, Vec<_>>::new();
    for (id, content) in graph.contents.iter().enumerate() {
        children.entry(content.parent).or_default().push(id);
    }
    let mut readers = HashMap::<_, Vec<Moment>>::new();
    let mut onlookers = HashMap::<_, Vec<Moment>>::new();
    for (run, ((agent, _), node)) in graph.runs.iter().enumerate() {
        for read in &node.reads {
            match unrecorded_writer(agent, read) {
                Some(writer) => onlookers.entry(writer).or_default().push((read.time, run)),
                None => readers.entry(graph.content_of(read)).or_default().push((read.time, run)),
            }
        }
    }
    let mut queue: BinaryHeap<_> = moments.into_iter().map(Reverse).collect();
    let (mut runs, mut met) = (IndexMap::new(), HashSet::new());
    loop {
        while let Some(id) = contents.pop() {
            if met.insert(id) {
                contents.extend(children.remove(&Some(id)).unwrap_or_default());
                queue.extend(readers.remove(&Some(id)).into_iter().flatten().map(Reverse));
            }
        }
        let Some(Reverse((since, run))) = queue.pop() else { return (runs, met) };
        if runs.get(&run).is_none_or(|known| since < *known) {
            runs.insert(run, since);
            let ((agent, _), node) = graph.runs.get_index(run).expect("it came from the graph");
            contents.extend(node.writes.iter().filter(|id| graph.contents[**id].time >= since));
            let onlookers = onlookers.entry(agent).or_default();
            queue.extend(onlookers.extract_if(.., |(time, _)| *time >= since).map(Reverse));
        }
    }
}

/// No record says which run wrote to a pad, or which lines of a history were read. So any earlier
/// run of that agent may have.
pub fn unrecorded_writer<'a>(reader: &'a str, read: &'a Reading) -> Option<&'a str> {
    let mut names = read.file.path.split('/');
    match names.next()? {
        "pad" => Some(reader),
        "history" => names.next(),
        _ => None,
    }
}
