"""The world behind the interfaces of PettingZoo, Gymnasium and RLlib."""
