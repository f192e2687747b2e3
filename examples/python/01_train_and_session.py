"""Train a model from a file, save it, and adapt to one user's feedback."""

import shop

import tpgr

shop.make_ratings().to_csv("shop-ratings.csv", index=False)

# `rounds` and `episodes` shorten training for this example. Omit them for a real model.
model = tpgr.train("shop-ratings.csv", items=shop.make_catalog(), seed=1, rounds=50, episodes=100)
print(model.report)
model.save("shop.tpgr")

session = tpgr.load("shop.tpgr").session()
for _ in range(10):
    best = session.recommend(k=1)[0]
    rating = 5 if str(best.title).startswith("Jazz") else None  # None means no reaction.
    session.feedback(best.item, rating)
    print(best.title, "(liked)" if rating else "")
