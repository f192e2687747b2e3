"""Change a model's catalog without retraining, then compare methods on the same users."""

import pandas as pd
import shop

import tpgr

ratings = shop.make_ratings()
model = tpgr.train(ratings, items=shop.make_catalog(), rounds=50, episodes=100)

updated_model = model.update(
    add=pd.DataFrame({"id": [220], "title": ["Jazz 20"], "genre": ["Jazz"]}), remove=[0, 1]
)
print(updated_model.report)

study = tpgr.compare(ratings, methods=["tpgr", "ease", "popularity"], alpha=[0], effort=0.1, steps=10)
print(study)
study.save_report("shop-report.html")
