def describe(model, name, found, *a): return {"model":name,"search":found.record,"settings":found.settings}
