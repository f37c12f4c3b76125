use anyhow::Result;
use catalog_api::Plan;
use catalog_rules::parameters::Purpose;

use crate::{
    access::Access,
    catalog::{Catalog, classes_named, is_live, only_class, plan_in},
    cluster::{Cluster, Detail},
    completion,
    flags::Naming,
    help::examples,
    policies,
    terminal::{
        self, Page,
        text::{shell_word, some_of},
    },
    views::{offering, schema},
};

/// Above this many plans, or distinct sets of parameters, only the comparison table is shown.
const MAX_PLANS_WITH_PARAMETERS: usize = 50;
const MAX_SETS_OF_PARAMETERS: usize = 3;

/// Compare a class's plans, and show the parameters that they take
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Compare the plans, with their costs", "explain postgresql"),
    ("See one plan's parameters", "explain postgresql instant"),
]))]
pub struct Args {
    /// The class
    #[arg(add = completion::classes())]
    class: String,
    /// One of its plans
    #[arg(add = completion::plans())]
    plan: Option<String>,
    #[command(flatten)]
    naming: Naming,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let classes = self.naming.classes(cluster, &cluster.here()).await?;
        let (class_name, plan_name) = match (self.class.rsplit_once('/'), self.plan.as_deref()) {
            (Some((class, plan)), None) if classes.iter().all(|each| each.spec.external_name != self.class) => {
                (class, Some(plan))
            }
            (_, plan) => (self.class.as_str(), plan),
        };
        let classes = classes_named(classes, class_name, self.naming.style())?;
        let is_small =
            classes.iter().all(|class| class.spec.plan_count.unwrap_or(0) <= MAX_PLANS_WITH_PARAMETERS as i64);
        let detail = if is_small && plan_name.is_none() { Detail::Full } else { Detail::Brief };
        let catalog = Catalog::of_classes(cluster, classes, &cluster.here(), detail).await?;
        let access = Access::load(cluster, &catalog).await?;
        let open = access.open_classes(&catalog);
        let class = if open.is_empty() { only_class(&catalog.classes) } else { only_class(open) }?;

        let named = match plan_name {
            Some(name) => Some(cluster.with_schemas(plan_in(&catalog, class, name, self.naming.style())?).await?),
            None => None,
        };
        let plans = named.as_ref().map_or_else(|| catalog.plans_of(class).collect(), |plan| vec![plan]);
        let mut page = offering::class_heading(class);
        page.gap();
        page.append(offering::comparison(class, &plans));
        let closed = plans.iter().filter(|plan| !access.is_open(class, plan)).map(|plan| &plan.spec.external_name);
        page.section(&format!("Closed to namespace {}", cluster.namespace), Page::of_lines(closed));

        let sets = by_parameters(&plans);
        let shows_parameters = (is_small || named.is_some()) && sets.len() <= MAX_SETS_OF_PARAMETERS;
        for set in sets.iter().filter(|_| shows_parameters) {
            let names = some_of(set.iter().map(|plan| &plan.spec.external_name), 8);
            let suffix = if sets.len() == 1 { String::new() } else { format!(" of {names}") };
            schema::sections(&mut page, Some(class), set[0], &suffix);
        }
        terminal::print(&page)?;
        policies::Deprecations::load(cluster).await?.of(class, &plans).values().for_each(terminal::warn);

        let class_word = shell_word(&class.spec.external_name);
        let plan_word = named.as_ref().map_or("PLAN".into(), |plan| shell_word(&plan.spec.external_name));
        terminal::info("");
        if !shows_parameters {
            cluster.suggest("See a plan's parameters", format!("explain {class_word} PLAN"));
        }
        if plans.iter().any(|plan| is_live(plan) && access.is_open(class, plan)) {
            cluster.suggest("Order it", format!("provision NAME --class {class_word} --plan {plan_word}"));
        }
        Ok(())
    }
}

/// Groups the plans that have the same parameter schemas and defaults.
fn by_parameters<'a>(plans: &[&'a Plan]) -> Vec<Vec<&'a Plan>> {
    let parameters = |plan: &'a Plan| {
        let schemas = [Purpose::Create, Purpose::Update, Purpose::Bind].map(|purpose| purpose.schema(plan));
        (schemas, &plan.spec.default_provision_parameters)
    };
    let mut sets: Vec<Vec<&Plan>> = Vec::new();
    for plan in plans {
        match sets.iter().position(|set| parameters(set[0]) == parameters(plan)) {
            Some(index) => sets[index].push(plan),
            None if sets.len() > MAX_SETS_OF_PARAMETERS => break,
            None => sets.push(vec![plan]),
        }
    }
    sets
}
