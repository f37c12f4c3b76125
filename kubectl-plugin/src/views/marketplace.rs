use std::collections::BTreeMap;

use catalog_api::{Class, Plan};
use catalog_rules::cost::price;
use console::{measure_text_width, truncate_str};

use super::{
    Layout, namespace_cell,
    offering::{named, plan_label},
    table,
};
use crate::terminal::{Color, Page, Text, text::one_line};

/// The width of the PLANS column. Plans that do not fit are counted.
const PLANS_WIDTH: usize = 48;
const MIN_DESCRIPTION_WIDTH: usize = 24;

pub struct Offer<'a> {
    pub class: &'a Class,
    pub plans: Vec<&'a Plan>,
    /// The message of each deprecated plan, by the plan's name.
    pub deprecations: BTreeMap<&'a str, String>,
}

impl Offer<'_> {
    fn mark(&self, plan: &Plan) -> Text {
        let is_deprecated = self.deprecations.contains_key(&*plan.spec.external_name);
        Color::Yellow.of(if is_deprecated { " (deprecated)" } else { "" })
    }
}

/// A row for each class, cut to fit a terminal of `width`. Off a terminal nothing is cut.
pub fn by_class(offers: &[Offer], layout: Layout, width: Option<usize>) -> Page {
    let several_brokers = offers.windows(2).any(|pair| pair[0].class.broker_name() != pair[1].class.broker_name());
    let rows = |description: &dyn Fn(&Offer) -> Text| {
        table(
            offers,
            &[
                ("CLASS", true, &|offer| named(&offer.class.spec.external_name, offer.class)),
                ("NAMESPACE", layout.namespaces, &|offer| namespace_cell(offer.class)),
                ("BROKER", several_brokers, &|offer| offer.class.broker_name().into()),
                ("PLANS", true, &|offer| plan_names(offer, width.map(|_| PLANS_WIDTH))),
                ("DESCRIPTION", true, description),
            ],
        )
    };
    let Some(width) = width else { return rows(&|offer| (&offer.class.spec.description).into()) };
    let taken = rows(&|_| Text::default()).render().lines().next().map_or(0, measure_text_width) - "DESCRIPTION".len();
    let room = width.saturating_sub(taken).max(MIN_DESCRIPTION_WIDTH);
    rows(&|offer| truncate_str(&one_line(&offer.class.spec.description), room, "…").into())
}

fn plan_names(offer: &Offer, room: Option<usize>) -> Text {
    let (plans, mut names, mut used) = (&offer.plans, Text::default(), 0);
    for (index, plan) in plans.iter().enumerate() {
        let name = named(&plan.spec.external_name, plan) + offer.mark(plan);
        used += measure_text_width(&name.plain()) + ", ".len();
        if index > 0 && room.is_some_and(|room| used > room) {
            return names + Color::Dim.of(format!(" +{} more", plans.len() - index));
        }
        names = names + if index == 0 { "" } else { ", " } + name;
    }
    names
}

/// A row for each plan.
pub fn by_plan(offers: &[Offer], layout: Layout) -> Page {
    let rows: Vec<_> = offers.iter().flat_map(|offer| offer.plans.iter().map(move |plan| (offer, *plan))).collect();
    table(
        &rows,
        &[
            ("CLASS", true, &|(offer, _)| named(&offer.class.spec.external_name, offer.class)),
            ("PLAN", true, &|(offer, plan)| plan_label(plan) + offer.mark(plan)),
            ("NAMESPACE", layout.namespaces, &|(offer, _)| namespace_cell(offer.class)),
            ("BROKER", true, &|(offer, _)| offer.class.broker_name().into()),
            ("COST", true, &|(_, plan)| price(plan).into()),
            ("DESCRIPTION", true, &|(_, plan)| (&plan.spec.description).into()),
        ],
    )
}
