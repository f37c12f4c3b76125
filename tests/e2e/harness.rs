//! The harness itself: what the other tests, and users of `cargo xtask up`, rely on.

use catalog_tests::{Cluster, Postgres};

#[tokio::test]
async fn postgres_asks_for_the_password() {
    let server = Postgres::start(&Cluster::shared().await).await.unwrap();
    let client = Postgres::connect(&server.url).await.unwrap();
    assert_eq!(client.query_one("SELECT 6 * 7", &[]).await.unwrap().get::<_, i32>(0), 42);

    let refusal = Postgres::connect(&format!("postgresql://postgres:wrong@{}", server.address)).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("password authentication failed"), "{refusal:#}");
}
