//! Orders, edits and deletions amid broker faults and crashes. `CHAOS_SEED` picks another history.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep_until};

use super::*;

const PAIRS: usize = 16;
const STORM_MILLISECONDS: u64 = 25_000;

#[derive(Clone, Copy)]
enum Event {
    Order(usize),
    Edit(usize),
    Delete(usize),
    Crash,
}

/// Every odd pair is deleted; every even one is edited.
fn history(dice: &mut Rng) -> Vec<(u64, Event)> {
    let mut events: Vec<_> = (0..6).map(|_| (dice.u64(..STORM_MILLISECONDS), Event::Crash)).collect();
    for pair in 0..PAIRS {
        let born = dice.u64(..STORM_MILLISECONDS / 2);
        let later = if pair % 2 == 1 { Event::Delete(pair) } else { Event::Edit(pair) };
        events.extend([(born, Event::Order(pair)), (dice.u64(born..STORM_MILLISECONDS), later)]);
    }
    events.sort_by_key(|(time, _)| *time);
    events
}

fn fault(dice: &mut Rng) -> Script {
    let a_while = Duration::from_millis(dice.u64(..3000));
    match dice.u8(..24) {
        0 => Script::error(500, "oops"),
        1 => Script::error(500, "oops").after_work(),
        2 => Script::dropped(),
        3 => Script::dropped().after_work(),
        4 => Script::answer(422, json!({"error": "ConcurrencyError"})),
        5 => Script::deferred(a_while).failing(json!({})),
        6..=8 => Script::deferred(a_while),
        9..=11 => Script::normal().hold_answer(a_while),
        _ => Script::normal(),
    }
}

fn objects(pair: usize) -> [String; 2] {
    [format!("servicebinding/x{pair}"), format!("serviceinstance/x{pair}")]
}

#[tokio::test]
#[ignore = "slow"]
async fn nothing_leaks_sticks_or_is_wrong_after_a_storm() {
    let seed = std::env::var("CHAOS_SEED").map_or(1, |seed| seed.parse().expect("CHAOS_SEED is a number"));
    let mut dice = Rng::with_seed(seed);
    let cluster = Cluster::builder().set("controllerManager.operationPollingMaximumBackoffDuration=4s").start().await;
    let world = World::in_cluster(&cluster).await;
    let mut brokers_dice = dice.fork();
    world.broker.decide(move |_| fault(&mut brokers_dice));

    let start = Instant::now();
    for (time, event) in history(&mut dice) {
        sleep_until(start + Duration::from_millis(time)).await;
        match event {
            Event::Order(pair) => {
                let name = format!("x{pair}");
                world.create(world.instance(&name, json!({"parameters": {"size": 1}}))).await;
                world.create(binding(&name, &name, json!({"rotation": {"keepOld": "1s"}}))).await;
            }
            Event::Edit(pair) => drop(world.edit(&objects(pair)[1], json!({"parameters": {"size": 2}})).await),
            Event::Delete(pair) => for_each(objects(pair), async |object| world.delete(&object).await).await,
            Event::Crash => cluster.restart("controller").await,
        }
    }
    world.broker.behave();

    let mut wanted = BTreeSet::new();
    for pair in 0..PAIRS {
        let [binding, instance] = objects(pair);
        if pair % 2 == 1 {
            tokio::join!(world.wait_gone(&binding), world.wait_gone(&instance));
            continue;
        }
        let (instance_id, _) = (id_of(&world.ready(&instance).await), world.ready(&binding).await);
        assert_eq!(world.broker.instances()[&instance_id].parameters, json!({"size": 2}), "{instance}");
        let binding_id = world.secret(&format!("x{pair}")).await["username"].clone();
        world.assert_delivered(&format!("x{pair}"), &binding_id).await;
        assert_eq!(world.broker.bindings()[&binding_id].instance_id, instance_id);
        wanted.extend([instance_id, binding_id]);
    }
    let held = || world.broker.instances().into_keys().chain(world.broker.bindings().into_keys());
    eventually("the broker holds just what is wanted", || async { held().collect::<BTreeSet<_>>() == wanted }).await;
    assert_eq!(world.list("secrets").await.len(), PAIRS / 2);

    for_each((0..PAIRS).step_by(2).flat_map(objects), async |object| world.remove(&object).await).await;
    world.assert_broker_is_empty();
}
