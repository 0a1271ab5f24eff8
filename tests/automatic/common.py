import trueridge as tr


def inside(bounds, y):
    return (bounds[0] <= y) & (y <= bounds[1])


def reloaded(model, folder):
    tr.save(model, folder / "m")
    return tr.load(folder / "m")
