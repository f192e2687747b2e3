"""Train from data frames, recommend to many users at once, and filter the results."""

import pandas as pd
import shop

import tpgr

model = tpgr.train(shop.make_ratings(), items=shop.make_catalog(), rounds=50, episodes=100)

# These users do not have to be in the training data.
history = pd.DataFrame({"user": ["ann", "ann", "bob"], "item": [201, 202, 301], "rating": [5, 5, 5]})
print(pd.DataFrame(model.recommend(history, k=3)))

# Build a filter once and share it between sessions.
item_filter = model.filter(exclude=[100], where={"genre": ["Blues", "Folk"]})
print([entry.title for entry in model.session().recommend(k=3, filter=item_filter)])
