import "./theme.css";
import "./ui/ui.css";
import "./app.css";
import { render } from "preact";
import { App } from "./App";
import { connect } from "./events";

connect();
render(<App />, document.body);
