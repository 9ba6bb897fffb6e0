use classad::Attribute;

use super::*;
use crate::warnings::warnings;

#[test]
fn ads_give_the_real_priority_aged_with_what_is_held() {
    let config = Config::from_text("PRIORITY_HALFLIFE = 100\n").unwrap();
    let lines = r#"Name = "ann@pool"; LastUpdate = 1000; Priority = 200.0; PriorityFactor = 10.0; Ceiling = 7; ResourcesUsed = 2; WeightedResourcesUsed = 4.0"#;
    let ad: Ad = lines.split("; ").map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect();
    for (time, priority) in [(900, 20.0), (1100, 12.0)] {
        let said = warnings(|| {
            let accounts = load(Ok(vec![ad.clone()]), &config, time).unwrap();
            let accountant = accounts.accountant(config::fairshare::read(&config).unwrap());
            let record = accountant.record("ann@pool").unwrap();
            assert_eq!((record.real_priority(), record.factor(), record.ceiling()), (priority, Some(10.0), Some(7)));
            assert_eq!(accountant.updated_at(), time.max(1000));
        });
        assert_eq!(said, [""; 0]);
    }
}
