var Y=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var pt=600,Sn=15e3,kn=3e3,En=4,ae="no longer live: the kernel has stopped or restarted",xe=class{dead;#e;#s;#n=Math.random().toString(36).slice(2);#t=new Map;#o=0;constructor(e,t){this.#e=e;let s=e.widget_manager?.kernel??void 0;this.#s=s;let o=new AbortController;this.dead=o.signal;let r=()=>{o.abort();for(let a of this.#t.values())a({error:{kind:"dead",message:ae}})},i=()=>{(s?.isDisposed||/restarting|dead/.test(s?.status??""))&&r()};e.on("msg:custom",a=>this.#t.get(a.id??a.welcome??"")?.(a)),e.on("comm_live_update",r);for(let a of[s?.statusChanged,s?.disposed])a?.connect(i),t.addEventListener("abort",()=>a?.disconnect(i))}get#r(){return this.#s?.status==="busy"}greet(){return new Promise(e=>{let t=0,s=()=>{t>0&&this.#r||(++t===En&&clearInterval(o),this.#e.send({hello:this.#n}))},o=setInterval(s,kn);this.#t.set(this.#n,()=>{clearInterval(o),this.#t.delete(this.#n),e()}),s()})}link(e,t=Promise.resolve()){return{request:(s,o={},r)=>this.#i({view:e,method:s,params:o},t,r)}}#i(e,t,s){if(this.dead.aborted)return Promise.reject(new Y("dead",ae));let o=`${this.#n}-${++this.#o}`;return new Promise((r,i)=>{let a=0,l=setInterval(()=>{s?.(this.#r?"waiting: the kernel is busy":"waiting for the kernel"),a=this.#r?0:a+pt,!(a<Sn)&&c({error:{kind:"silent",message:"the kernel is not answering"}})},pt),c=({result:u,error:m})=>{clearInterval(l),this.#t.delete(o),m?i(new Y(m.kind,m.message)):r(u)};this.#t.set(o,c),t.then(()=>this.#t.has(o)&&this.#e.send({id:o,...e}))})}};function dt(n){let e=(s,o)=>`${s} ${JSON.stringify(o)}`,t=new Map(n.map(([s,o,r])=>[e(s,o),r]));return{async request(s,o={}){let r=t.get(e(s,o));if(r===void 0)throw new Y("absent","that was not saved in this file");return r}}}function ht(n,e,t,s){let o=n.greet(),r=new WeakSet,i=new WeakMap,a=new Set,l=new IntersectionObserver(h=>{for(let{target:f,isIntersecting:b}of h){let y=/\bnbt-view-(\d+)/.exec(f.className)?.[1];if(!(!b||!y||i.has(f))){l.unobserve(f),i.set(f,t(f,n.link(y,o)));for(let w of a)w.deref()||a.delete(w);a.add(new WeakRef(f))}}},{rootMargin:"200px"}),c=document.getElementsByClassName(e),u=()=>{for(let h of c)r.has(h)||l.observe(h),r.add(h)},m=0,d=new MutationObserver(()=>{m||=window.setTimeout(()=>{m=0,u()},30)});d.observe(document.body,{childList:!0,subtree:!0}),u();let g=h=>{clearTimeout(m),d.disconnect(),l.disconnect();for(let f of a){let b=f.deref();b&&i.get(b)?.stop(h)}a.clear()};n.dead.addEventListener("abort",()=>g(ae)),s.addEventListener("abort",()=>g())}function Tn(n,e){return{async request(t,s,o){if(t!=="open")return e.request(t,s,o);let r={kind:"tensor",picture:null,findings:[]};return{...n.get("_opening")??r,card:n.get("_card")}},state:{get:t=>n.get(t),set(t,s){JSON.stringify(s)!==JSON.stringify(n.get(t))&&(n.set(t,s),n.save_changes())},onChange(t,s,o){for(let r of t==="_opening"?[t,"_card"]:[t]){let i=()=>s();n.on(`change:${r}`,i),o.addEventListener("abort",()=>n.off(`change:${r}`,i))}}}}}function ft(n,e,t,s){e.innerHTML=t.get("_card");let o=e.firstElementChild;o.style.color="var(--jp-content-font-color1, inherit)";let r=t.get("selection")!==void 0,i=s(o,r?Tn(t,n.link("")):n.link("")),a=new AbortController;return n.dead.addEventListener("abort",()=>i.stop(ae),{signal:a.signal}),()=>{a.abort(),i.stop()}}var gt=`.row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 10px;
}

.small {
  font-size: 11px;
  line-height: 16px;
}

.muted {
  opacity: 0.65;
}

.warning {
  color: #b47300;
}

code {
  font:
    11px / 16px Menlo,
    Consolas,
    monospace;
}

.beside {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

slot[name="drawing"] {
  display: block;
  min-width: 0;
  margin-top: 9px;
}

.slice {
  min-width: 0;
}

.slice > .axes {
  max-width: 400px;
  margin-bottom: 3px;
  gap: 3px 5px;
}

.pane {
  position: relative;
  display: flex;
  gap: 5px;
  margin: 2px 0;
}

.scale {
  display: flex;
  gap: 5px;
}

canvas {
  flex: none;
  cursor: crosshair;
  outline-offset: 1px;
  user-select: none;
}

canvas.zoomed {
  touch-action: none;
}

canvas.zoomed:active {
  cursor: grabbing;
}

canvas.outdated {
  opacity: 0.35;
  transition: opacity 0.1s 0.4s;
}

.readout {
  position: absolute;
  z-index: 1;
  transform: translateY(calc(-100% - 4px));
  padding: 3px 8px;
  border: 1px solid rgba(128, 128, 128, 0.4);
  border-radius: 6px;
  background: var(--jp-layout-color1, Canvas);
  box-shadow: 0 2px 6px rgba(0, 0, 0, 0.15);
  font-size: 11px;
  line-height: 16px;
  white-space: nowrap;
  pointer-events: none;
}

.readout code {
  font-size: 12px;
}

.readout div {
  opacity: 0.65;
}

input {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  font-weight: 600;
  text-align: center;
  appearance: textfield;
}

button,
select,
.stepper,
.box,
.slices {
  padding: 0 7px;
  border: 1px solid rgba(128, 128, 128, 0.35);
  border-radius: 5px;
  background: none;
  color: inherit;
  font: inherit;
  font-size: 12px;
  line-height: 17px;
}

button {
  cursor: pointer;
}

button:hover {
  background: rgba(128, 128, 128, 0.15);
}

button:disabled {
  opacity: 0.5;
}

.stepper {
  display: inline-flex;
  align-items: center;
  padding-right: 1px;
}

.stepper button {
  padding: 0 4px;
  border: 0;
}

input::-webkit-inner-spin-button {
  appearance: none;
}

.zoom {
  display: inline-flex;
  gap: 3px;
  opacity: 0.7;
  transition: opacity 0.15s;
}

.zoom button {
  font-size: 11px;
  line-height: 14px;
}

.zoom:focus-within,
.zoom:hover {
  opacity: 1;
}

progress {
  width: 120px;
  accent-color: #5b8fc9;
}

.tools {
  display: inline-flex;
  gap: 4px;
}

button[aria-pressed="true"] {
  border-color: #5b8fc9;
  background: rgba(91, 143, 201, 0.22);
}

.ends {
  display: flex;
  flex-direction: column;
  justify-content: space-between;
  white-space: nowrap;
}

.site {
  display: grid;
  grid-template-columns: minmax(0, 7fr) 44px 62px minmax(0, 1.3fr);
  align-items: center;
  gap: 0 12px;
}

.site > * {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.site code {
  margin-right: 12px;
  font-size: 12px;
}

summary.site {
  cursor: pointer;
}

summary.site:hover {
  background: rgba(128, 128, 128, 0.1);
}

.titles {
  border-bottom: 1px solid rgba(128, 128, 128, 0.18);
  font-size: 12px;
}

.number {
  text-align: right;
}

.meter {
  height: 7px;
  border-radius: 2px;
}

.stack {
  margin: 2px 0 6px 14px;
  font-size: 11px;
  line-height: 16px;
}

.map {
  display: grid;
  gap: 3px;
  margin-top: 3px;
}

.bar {
  width: 8px;
  margin-left: 4px;
}

.panel {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  justify-items: start;
  gap: 4px;
  font-size: 12px;
  line-height: 18px;
}

.row.panel {
  display: flex;
}

.panel > .row,
.panel > .panel {
  max-width: 100%;
}

.tight,
.ranking {
  gap: 3px;
}

.tools,
.axes {
  align-items: center;
}

.axes:empty {
  display: none;
}

.selection {
  font-size: 12px;
}

.spread {
  justify-content: space-between;
}

/* Stacked beside the picture if there is room, and otherwise side by side under it. */
.beside > :has(.profiles) {
  flex: 1 1 262px;
}

.profile-list {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

.profile-list > * {
  width: 262px;
}

option {
  background: var(--jp-layout-color1, Canvas);
}

select {
  padding: 0 2px;
  height: 19px;
}

.box {
  width: 5ch;
}

.slices {
  font-family: Menlo, Consolas, monospace;
  text-align: left;
}

input[type="range"] {
  width: 90px;
  height: 12px;
  accent-color: #5b8fc9;
}

.ticked {
  display: grid;
  grid-template-areas: ". along" "down pane";
  justify-content: start;
}

.ticked > .pane {
  grid-area: pane;
}

.ticks {
  position: relative;
  font-size: 10px;
  line-height: 12px;
}

.ticks span {
  position: absolute;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
}

.down {
  grid-area: down;
  margin-top: 2px;
}

.down span {
  right: 4px;
  max-width: 84px;
}

.along {
  grid-area: along;
}

.along span {
  bottom: 1px;
  max-height: 84px;
  writing-mode: vertical-rl;
  transform: rotate(180deg);
}

table {
  border-collapse: collapse;
  white-space: nowrap;
}

th,
td {
  padding: 0 8px;
  text-align: right;
}

th {
  font-weight: normal;
  opacity: 0.65;
}

.grid {
  overflow: scroll;
  scrollbar-width: thin;
  max-width: 100%;
  padding: 0 12px 12px 0;
}

.grid table {
  position: sticky;
  top: 0;
  left: 0;
  font:
    11px / 18px Menlo,
    Consolas,
    monospace;
  user-select: none;
}

.grid td {
  min-width: 92px;
}

.grid td[aria-selected="true"] {
  background: rgba(91, 143, 201, 0.25);
}

:is(div, span, code, slot, progress)[hidden][hidden] {
  display: none;
}

.below {
  gap: 8px;
  margin-top: 4px;
}

.tools-above:has(select) {
  margin: 2px 0 4px;
}
`;var J="#7f7f7f";function p(n,e={},...t){let s=document.createElement(n);for(let[o,r]of Object.entries(e))s.setAttribute(o,r);return s.append(...t),s}function L(n,e,t){let s=p("button",{type:"button","aria-label":e,title:e},n);return s.addEventListener("click",t),s}function Z(n,e,t,s){let o=Object.entries(e).map(([i,a])=>p("option",{value:i},a)),r=p("select",{"aria-label":n},...o);return r.value=t,r.addEventListener("change",()=>s(r.value)),r}function ve(n){let e=n.shiftKey&&n.key==="Enter";return n.ctrlKey||n.metaKey||n.altKey||e}function W(n,e,t){Object.assign(n,{role:"button",tabIndex:0,title:e}),n.style.cursor="pointer",n.addEventListener("click",t),n.addEventListener("keydown",s=>{ve(s)||s.key!=="Enter"&&s.key!==" "||(s.preventDefault(),s.stopPropagation(),t())})}function q(n,e,t){let[s,o]=[e,t].map(i=>Math.round(i*devicePixelRatio));(n.width!==s||n.height!==o)&&Object.assign(n,{width:s,height:o}),Object.assign(n.style,{width:`${e}px`,height:`${t}px`});let r=n.getContext("2d");return r?.reset(),r?.scale(devicePixelRatio,devicePixelRatio),r}var we;function R(n,...e){we||(we=new CSSStyleSheet,we.replaceSync(gt));let t=n.attachShadow({mode:"open"});return t.adoptedStyleSheets=[we],t.append(...e),t.addEventListener("keydown",s=>{let o=s;!ve(o)&&o.key!=="Escape"&&o.stopPropagation()}),n}function z(n){let e=!1,t=!1,s=async()=>{e=!0;try{do t=!1,await n();while(t)}finally{e=!1}};return()=>{e?t=!0:s()}}function Ln(n="",e=""){return typeof n=="number"&&typeof e=="number"?n-e:String(n).localeCompare(String(e),void 0,{numeric:!0})}function bt(n,e,t,s){let o=[...n.querySelectorAll(".nbt-sort")],r=[...n.querySelectorAll(".nbt-row")].map((c,u)=>({row:c,keys:e[u]})),i=p("span",{"aria-hidden":"true"}),a=()=>t.get(s),l=()=>{let c=a();if(!c)return;let{column:u,descending:m}=c;r.sort((d,g)=>Ln(d.keys?.[u],g.keys?.[u])*(m?-1:1)),n.append(...r.map(({row:d})=>d)),i.textContent=m?" \u25BE":" \u25B4",o[u]?.append(i)};o.forEach((c,u)=>{W(c,`sort by ${c.textContent}`,()=>{let m=a(),d=typeof e[0]?.[u]=="number",g=m?.column===u?!m.descending:d;t.set(s,{column:u,descending:g}),l()})}),l()}function Me(n,e){return Number(new RegExp(`nbt-${e}-(\\d+)`).exec(n.className)?.[1])}function Se(n,e,t,s={}){let o=new WeakSet,r=async l=>{let c=/nbt-gap-(\d+)-(\d+)-(\d+)/.exec(l.className)?.slice(1).map(Number);if(o.has(l))return;o.add(l);let u=await n.ask("nodes",{nodes:c,...s});if(o.delete(l),!u)return;let m=p("template");m.innerHTML=u.html,i(m.content),l.replaceWith(m.content)},i=l=>{for(let c of l.querySelectorAll(".nbt-gap"))W(c,"show more",()=>r(c));for(let c of l.querySelectorAll("[class^=nbt-leaf-]"))W(c,"open it",()=>t(Me(c,"leaf")))};i(e);let a=({target:l})=>{let c=l,u=c.querySelector(":scope > div > .nbt-gap:only-child");c.open&&u&&r(u)};e.addEventListener("toggle",a,!0)}var yt=["B","KiB","MiB","GiB","TiB","PiB"];function B(n){let[e,t]=[n,0];for(;Math.abs(e)>=1023.5&&t<yt.length-1;)e/=1024,t++;let s=10**(e>=100?0:e>=10?1:2),o=e*s;return`${(o%1===.5?2*Math.round(o/2):Math.round(o))/s} ${yt[t]}`}var pe=12,Nn=12,[xt,wt,vt]=["#2f6fb7","#a9c7e8","#e8b04b"];function Cn(n,e){let t=n.reduce((i,a)=>i+a.size,0),s=Math.max(n[0]?.size??1,t/Nn,1)/e,[o,r]=[0,0];return n.map(i=>{let a=Math.max(3,Math.floor(i.size/s));return o+a>e&&([o,r]=[0,r+pe]),o+=a+2,{segment:i,x:o-a-2,y:r,width:a}})}function Pn(n,e,t){let s=q(n,t,(e.at(-1)?.y??0)+pe);if(s)for(let{segment:o,x:r,y:i,width:a}of e){s.fillStyle=o.blocks.length?vt:wt,s.fillRect(r,i,a,pe-2),s.beginPath();let l=a/o.size;for(let[c,u]of o.blocks)s.rect(r+c*l,i,Math.min(a-c*l,u*l),pe-2);s.fillStyle=xt,s.fill()}}function $n({segment:n,x:e,width:t},s,o){let r=(s-e)/t*n.size,[i=0,a=0,l=0]=n.blocks.findLast(([m])=>m<=r)??[],c=n.blocks.find(([m])=>m>r)?.[0]??n.size;return`${r<i+a?`${B(a)} from ${o[l]}`:`${B(c-i-a)} free`}, in a segment of ${B(n.size)} (${n.kind})`}function Mt({maps:n,places:e},t){let s=p("canvas",{role:"img","aria-label":"map of segments and blocks"}),o=p("div",{class:"muted"}),r=p("div",{role:"tooltip"},"\xA0"),i=[],a=n.map(u=>{let m=()=>{i=Cn(u.segments,t),Pn(s,i,t),o.textContent=u.words;for(let g of a)g.ariaPressed=String(g===d)},d=L(u.name,`segments at ${u.name}`,m);return d});a[0]?.click(),s.addEventListener("pointermove",({offsetX:u,offsetY:m})=>{let d=i.find(g=>m>=g.y&&m<g.y+pe&&u>=g.x&&u<g.x+g.width);r.textContent=d?$n(d,u,e):"\xA0"});let l=Object.entries({allocated:xt,cached:wt,fragmented:vt}).map(([u,m])=>p("span",{},p("span",{style:`color:${m}`},"\u25A0 "),u)),c=p("div",{class:"row"},p("span",{class:"tools"},...a),...l);return p("div",{class:"small map"},c,o,s,r)}var Ke=(n,e,t)=>Math.max(e,Math.min(t,n)),ee=class{size;homePool;#e;#s;#n;scale;start=0;constructor(e,t,s,o,r){this.size=e,this.homePool=t,this.#e=s/(Math.ceil(e/t)*t),this.#s=r,this.#n=o,this.scale=this.homeScale}get homeScale(){return Math.min(this.#e,this.#n/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#n))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return Ke(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#n=e,this.zoom(t,0)}zoom(e,t){let s=this.start+t/this.scale;this.scale=Ke(e,this.homeScale,this.#s),this.moveTo(s-t/this.scale)}moveTo(e){this.start=Ke(e,0,Math.max(0,this.size-this.#n/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),s=this.pixels/this.scale,o=Math.floor(Math.max(0,this.start-s*e)/t),r=Math.ceil((this.start+s*(1+e))/t-1e-9);return{start:o*t,stop:Math.min(this.size,r*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},U=({start:n,stop:e,pool:t})=>Math.ceil((e-n)/t);var ke=48;function Ee(n,e){let t,s=!1,o=0,r=a=>{let{left:l,top:c}=n.getBoundingClientRect();return[a.clientX-l,a.clientY-c]};n.addEventListener("pointerdown",a=>{a.button===0&&(n.setPointerCapture(a.pointerId),t=r(a),o=a.clientX,s=!0)}),n.addEventListener("click",a=>{Math.abs(a.clientX-o)<4&&e.pick?.(...r(a))}),n.addEventListener("pointermove",a=>{let[l,c]=r(a);t&&(e.panBy(t[0]-l,t[1]-c),t=[l,c]),e.pointAt(t?void 0:[l,c])}),n.addEventListener("lostpointercapture",()=>{t=void 0}),n.addEventListener("pointerleave",()=>{s=!1,e.pointAt()}),n.addEventListener("dblclick",a=>{a.stopPropagation(),e.zoomBy(a.shiftKey?1/4:4,...r(a))}),n.addEventListener("wheel",a=>{if(!(s||a.ctrlKey||a.metaKey))return;a.preventDefault();let l=a.deltaY*(a.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,l))/60),...r(a))},{passive:!1});let i={ArrowLeft:()=>e.panBy(-ke,0),ArrowRight:()=>e.panBy(ke,0),ArrowUp:()=>e.panBy(0,-ke),ArrowDown:()=>e.panBy(0,ke),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};n.addEventListener("keydown",a=>{let l=ve(a)?void 0:i[a.key];l&&(a.preventDefault(),a.stopPropagation(),l())})}var Ge=130,Ve=14,On=1.06,Hn="#f0047f",In="Live bytes over time. Click to pick a moment; double-click to zoom, and drag to pan.",Te=class{element;#e=p("canvas",{tabindex:"0",role:"img","aria-label":In});#s=p("div",{class:"readout",role:"tooltip",hidden:""});#n;#t;#o;#r;#i;#a=0;#u=0;constructor(e,t,s){let o=e.info.events+1;this.#n=e,this.#i=s,this.#t=new ee(o,1,t,t,Math.max(12,t/o));let r=e.live[e.info.peak]??0;this.#o=e.info.reserved.reduce((l,[,c])=>Math.max(l,c),r),this.#r=e.info.spans.length?Ve:0;let i=[B(this.#o),"0"].map(l=>p("div",{},l)),a=p("div",{class:"ends muted small"},...i);a.style.marginTop=`${this.#r}px`,this.element=p("div",{class:"pane"},this.#e,a,this.#s),Ee(this.#e,this)}setWidth(e){this.#t.setRoom(e),this.#l()}show(e){this.#a=e;let t=this.#t.toPixel(e);(t<-1||t>this.#t.pixels)&&this.#t.centre(e),this.#l()}zoomBy(e,t=this.#t.toPixel(this.#a+.5)){this.#t.zoom(this.#t.scale*e,Math.max(0,Math.min(this.#t.pixels,t))),this.#l()}panBy(e){this.#t.moveTo(this.#t.start+e/this.#t.scale),this.#l()}reset(){this.zoomBy(0)}pick(e){this.#i(this.#m(Math.floor(e)))}pointAt(e){if(this.#s.hidden=!e,!e)return;let[t,s]=[this.#n,this.#m(Math.floor(e[0]))],o=t.reservedAt(s),r=`${B(t.live[s]??0)} live`,i=t.info.spans.filter(([,c,u])=>c<=s&&s<=u);this.#s.replaceChildren(p("code",{},o===void 0?r:`${r}, ${B(o)} reserved`),...[Ye(t,s),...i.slice(-2).map(([c])=>c)].map(c=>p("div",{},c)));let l=e[0]>this.#t.pixels/2?e[0]-10-this.#s.offsetWidth:e[0]+10;this.#s.style.left=`${Math.max(0,l)}px`,this.#s.style.top=`${Math.max(e[1],this.#s.offsetHeight)}px`}#m(e){let t=e+1>=this.#t.pixels?1:0;return this.#n.highest(this.#t.indexAt(e),this.#t.indexAt(e+1)+t)}#l(){this.#u||=requestAnimationFrame(()=>{this.#u=0;let e=q(this.#e,this.#t.pixels,this.#r+Ge);this.#e.classList.toggle("zoomed",!this.#t.atHome),this.#e.ariaBusy="false",e&&(this.#p(e),this.#d(e))})}#c(e){return this.#r+Ge*(1-e/(Math.max(this.#o,1)*On))}#p(e){let t=Array.from({length:this.#t.pixels},(i,a)=>this.#m(a)),s=this.#n.columns(t),o=(i,a)=>{e.beginPath(),e.moveTo(0,this.#c(0)),a.forEach((l,c)=>{e.lineTo(c,this.#c(l)),e.lineTo(c+1,this.#c(l))}),e.lineTo(a.length,this.#c(0)),e.fillStyle=i,e.fill()},r=t.map(i=>this.#n.reservedAt(i)??0);o("rgba(128, 128, 128, 0.16)",r);for(let[i,a]of[...this.#n.info.colours.entries()].reverse()){let l=s.map(({layers:c})=>c.slice(0,i+1).reduce((u,m)=>u+m));o(a,l)}}#d(e){let[t,{info:s,live:o}]=[this.#t,this.#n];Object.assign(e,{font:"10px system-ui, sans-serif",textBaseline:"middle"});let r=-1/0;for(let[l,c,u]of s.spans){let[m,d]=[Math.max(0,t.toPixel(c)),t.toPixel(u+1)];if(d<0||m>t.pixels)continue;e.fillStyle="rgba(128, 128, 128, 0.22)",e.fillRect(m,0,Math.max(1,d-m-1),Ve-2);let g=[l,l.split("#")[0]??""].find(h=>e.measureText(h).width+6<d-m);!g||m<r||(e.fillStyle=J,e.fillText(g,m+3,Ve/2-1),r=m+e.measureText(g).width+6)}let i=l=>t.toPixel(l+.5),a=(l,c,u)=>{let m=i(l);m<0||m>t.pixels||(e.fillStyle=u,e.fillRect(Math.min(Math.floor(m),t.pixels-c),this.#r,c,Ge))};a(this.#a,1,J);for(let l of s.ooms)a(l,2,Hn);e.beginPath(),e.arc(i(s.peak),this.#c(o[s.peak]??0),3,0,2*Math.PI),Object.assign(e,{strokeStyle:J,lineWidth:1.5}),e.stroke()}};function Ye({info:n,milliseconds:e},t){if(n.ooms.includes(t))return"the OOM";if(t===n.peak&&n.events>1)return"the peak";if(t===n.events)return"the end";let s=e?`, ${e[t]?.toFixed(1)} ms`:"";return`event ${t.toLocaleString("en")}${s}`}var Rn=8,St=5;function Je(n,e,t=Rn){let s=n.totals(e),o=`live at ${Ye(n,e)}: ${B(n.live[e]??0)}`,r=p("div",{class:"site titles"},p("span",{class:"muted"},o),...["count","bytes"].map(u=>p("span",{class:"muted number"},u))),i=s[0]?.bytes||1,a=s.slice(0,t).map(u=>zn(n,e,u,i)),l=p("div",{},r,...a),c=s.slice(t);if(c.length){let u=B(c.reduce((d,g)=>d+g.bytes,0)),m=()=>l.replaceWith(Je(n,e,t*4));l.append(L(`${c.length} more, ${u}`,"show more call sites",m))}return l}function zn(n,e,t,s){let[o="",r=""]=n.info.sites[t.key]??[],i=p("div",{class:"meter"});i.style.width=`${Math.max(1,100*t.bytes/s)}%`,i.style.background=n.info.colours[n.colourOf(t.key)]??"";let a=p("summary",{class:"site"},p("span",{},p("code",{},o),p("span",{class:"muted"},r)),p("span",{class:"muted number"},t.count.toLocaleString("en")),p("span",{class:"number"},B(t.bytes)),i),l=p("details",{},a),c=()=>{let u=n.totals(e,t.key),m=u.length-St;l.append(...u.slice(0,St).map(d=>Fn(n,d))),m>0&&l.append(p("div",{class:"stack muted"},`\u2026 ${m} smaller stacks`))};return l.addEventListener("toggle",c,{once:!0}),l}function Fn({info:n},{key:e,bytes:t,count:s}){let o=(n.stacks[e]??[]).map(i=>{let[a="",l="",c="",u]=n.frames[i]??[],m=[p("code",{},a)," ",p("span",{class:"muted"},l)];return p("div",{class:u?"":"muted",title:c},...m)}),r=o.length?"":", with no frames recorded";return p("div",{class:"stack"},p("b",{},`${B(t)} in ${s}${r}`),...o)}function Xe(n){let e=atob(n),t=new Uint8Array(e.length);for(let s=0;s<t.length;s++)t[s]=e.charCodeAt(s);return t}async function K(n){let e=new Response(Xe(n)).body?.pipeThrough(new DecompressionStream("deflate"));return new Response(e).arrayBuffer()}var Ae=class n{info;milliseconds;live;#e;#s;#n;#t;#o;static async unpack(e){let t=async r=>new Uint32Array(await K(r)),s={birth:await t(e.birth),death:await t(e.death),size:new Float64Array(await K(e.size)),stack:await t(e.stack),site:await t(e.site)},o=e.milliseconds?new Float32Array(await K(e.milliseconds)):void 0;return new n(e,s,o)}constructor(e,t,s){this.info=e,this.#e=t,this.milliseconds=s;let o=e.sites.map((a,l)=>this.colourOf(l));this.#s=Uint8Array.from(t.site,a=>o[a]??0),this.#n=new Float64Array(e.colours.length),this.#t=new Int32Array(e.events+2).fill(-1),this.#o=new Int32Array(e.events+2).fill(-1);let r=new Float64Array(e.events+2);t.size.forEach((a,l)=>{let[c,u]=[t.birth[l]??0,t.death[l]??0];c?this.#t[c]=l:this.#r(this.#n,l,1),this.#o[u]=l,r[c]=(r[c]??0)+a,r[u]=(r[u]??0)-a});let i=0;this.live=r.subarray(0,-1).map(a=>(i+=a,i))}colourOf(e){let t=this.info.coloured.indexOf(e);return t<0?this.info.colours.length-1:t}#r(e,t,s){if(t<0)return;let o=this.#s[t]??0;e[o]=(e[o]??0)+s*(this.#e.size[t]??0)}highest(e,t){let s=e;for(let o=e+1;o<t;o++)(this.live[o]??0)>(this.live[s]??0)&&(s=o);return s}columns(e){let t=this.#n.slice(),s=0;return e.map(o=>{for(;s<o;)s++,this.#r(t,this.#t[s]??-1,1),this.#r(t,this.#o[s]??-1,-1);return{moment:o,layers:t.slice()}})}reservedAt(e){let{reserved:t}=this.info,[s,o]=[0,t.length];for(;o-s>1;){let r=s+o>>1;(t[r]?.[0]??0)<=e?s=r:o=r}return t[s]?.[1]}totals(e,t){let s=this.#e,o=t===void 0?s.site:s.stack,r=new Map;return o.forEach((i,a)=>{if(!((s.birth[a]??0)<=e&&e<(s.death[a]??0))||t!==void 0&&s.site[a]!==t)return;let c=r.get(i)??{key:i,bytes:0,count:0};c.bytes+=s.size[a]??0,c.count++,r.set(i,c)}),[...r.values()].sort((i,a)=>a.bytes-i.bytes||i.key-a.key)}};var Bn=64;async function kt(n,e){let{card:t,signal:s}=n,o=t.querySelector(".nbt-trace");_n(n,e);let r=await n.ask("trace",{device:[e]}),i=r&&await Ae.unpack(r);if(!i||s.aborted)return;let a=p("div"),l=()=>Math.max(120,(o.clientWidth||720)-Bn),c=w=>{a.replaceChildren(Je(i,w)),u.show(w)},u=new Te(i,l(),c),m=new ResizeObserver(()=>u.setWidth(l()));m.observe(o),s.addEventListener("abort",()=>m.disconnect());let{events:d,peak:g,focus:h,remarks:f}=i.info,b=p("span",{class:"zoom"},L("peak","go to the peak",()=>c(g)),L("end","go to the end",()=>c(d)),L("\u2212","zoom out",()=>u.zoomBy(1/3)),L("+","zoom in",()=>u.zoomBy(3)),L("fit","show the whole trace",()=>u.reset()));o.querySelector(".nbt-caption")?.setAttribute("slot","caption");let y=p("div",{class:"row"},p("slot",{name:"caption"}));d>1&&y.append(b),R(o,...d>1?[u.element]:[],y,a),c(h),t.querySelectorAll(".nbt-remark").forEach((w,v)=>{W(w,"go to that moment",()=>c(f[v]??h))})}function _n(n,e){let t=n.card.querySelector(".nbt-segments"),s=t?.lastElementChild,o=async()=>{if(!t?.open||s.shadowRoot)return;let r=await n.ask("segments",{device:[e]});r&&!s.shadowRoot&&R(s,Mt(r,s.clientWidth||720))};t?.addEventListener("toggle",o),o()}var jn=2e3;function Et(n){let{card:e,choices:t,signal:s}=n,o=L("refresh","refresh",async()=>{t.set("pressed",!0),await n.reopen("refresh")});t.delete("pressed")&&queueMicrotask(()=>o.focus({preventScroll:!0}));let r=L("auto","refresh every two seconds",()=>{t.set("auto",!t.get("auto")),r.ariaPressed=String(t.get("auto"))});r.ariaPressed=String(!!t.get("auto"));let[i,a]=[!1,!1],l=new IntersectionObserver(u=>{i=u.at(-1)?.isIntersecting??!1});l.observe(e);let c=setInterval(async()=>{let u=a||document.hidden||e.querySelector(".nbt-opened");!t.get("auto")||!i||u||(a=!0,await n.reopen("refresh"),a=!1)},jn);return s.addEventListener("abort",()=>{clearInterval(c),l.disconnect()}),[o,r]}function Tt({card:n,choices:e,signal:t}){let s=({target:r})=>{let i=r,a=i.firstElementChild?.querySelector("span")?.firstChild;a instanceof Text&&(a.data=a.data.replace(/^[▸▾]/,i.open?"\u25BE":"\u25B8"))};n.addEventListener("toggle",s,{capture:!0,signal:t});let o=new Map;for(let r of n.querySelectorAll("details")){let i=r.firstElementChild,a=(i?.querySelector("span")??i)?.textContent??"";o.set(a,(o.get(a)??0)+1);let l=`fold ${a} ${o.get(a)}`;e.get(l)&&(r.open=!0),r.addEventListener("toggle",()=>e.set(l,r.open))}}function At(n,e){let{card:t}=n,s=i=>[...t.querySelectorAll(i)],o=Wn(n,e);s(".nbt-table").forEach((i,a)=>{bt(i,e.tables[a]??[],n.choices,`sort ${a}`),e.openable&&Se(n,i,o,{generation:[e.generation]})}),Tt(n);let r=({target:i})=>{let a=i;a.style.textOverflow&&a.scrollWidth>a.clientWidth&&(a.title=a.textContent)};t.addEventListener("pointerover",r,{signal:n.signal});for(let i of s("[class^=nbt-rank-]"))W(i,"show this one",()=>n.reopen("choose",{device:[Me(i,"rank")]}));if(e.trace!==null&&kt(n,e.trace),!!e.refreshable){s(".nbt-head").forEach((i,a)=>{let l=(e.actions[a]??[]).map(u=>L(u,u,()=>n.reopen("act",{action:u,device:[a]}))),c=p("span",{class:"tools"},...l,...a?[]:Et(n));i.append(R(p("span",{style:"margin-left:auto"}),c))});for(let i of s("[class^=nbt-release-]")){let a=[e.generation,Me(i,"release")],l=L("release","release",()=>n.reopen("release",{node:a}));l.addEventListener("click",c=>c.stopPropagation()),R(i,l)}}}function Wn(n,{generation:e}){let t=p("div",{class:"nbt-opened",style:"margin-top:6px"}),s,o=()=>{s?.stop(),t.remove()};return r=>{o();let i=p("div");t.replaceChildren(R(p("div"),L("close","close",o)),i),n.card.append(t),s=n.child(i,`${e}-${r}`)}}function Le(n,e,t){let s=p("input",{type:"number",min:"0",max:String(e-1),"aria-label":n,style:`width:${String(e-1).length+.4}ch`}),o=-1,r=c=>t((o+c+e)%e),i=()=>Math.max(0,Math.min(e-1,Math.round(s.valueAsNumber)));return s.addEventListener("input",()=>{s.value&&(s.validity.valid||(s.value=String(i())),t(i()))}),s.addEventListener("blur",()=>{s.value=String(o)}),{element:p("span",{class:"stepper"},p("span",{class:"muted"},n),L("\u25C2",`previous on ${n}`,()=>r(-1)),s,L("\u25B8",`next on ${n}`,()=>r(1))),show:c=>{c!==o&&(s.value=String(c)),o=c}}}function Lt(n){let e=p("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,s=r=>{t=r?Symbol():void 0,e.hidden=!r,o.textContent=o.ariaLabel=o.title=r?"stop":"read all"},o=L("read all","read all",async()=>{s(!t);let r=t;for(let i=!0;r&&t===r;i=!1){let a=await n.ask("finish",{restart:i});if(!a)return s(!1);if(e.value=a.progress,a.done)return n.reopen()}});return p("span",{class:"row"},o,e)}function Nt(n){let e=new Map;for(let t of n.card.querySelectorAll("details")){let s=/\bnbt-child-(\w+)/.exec(t.className)?.[1];if(!s)continue;let o,r=()=>(t.open=!0,t.style.flexBasis="100%",o??=n.child(t.lastElementChild,s),o);t.addEventListener("toggle",()=>{t.open?r():t.style.flexBasis=""}),t.open&&r(),e.set(s,r)}return e}function Ct(n,e){let t=p("div",{class:"nbt-opened"}),s=p("div"),o,r=()=>{o?.child.stop(),o=void 0,t.remove()},i=c=>(o?.number!==c&&(o={number:c,child:n.child(s,String(c))}),a.show(c),t.isConnected||n.card.append(t),o.child),a=Le("sequence",e,i),l=p("div",{class:"row"},a.element,L("close","close",r));return t.append(R(p("div",{style:"margin:6px 0 2px"}),l),s),i}async function de({single:n,deflated:e,bytes:t}){let s=e?await K(t):Xe(t).buffer;return n?new Float32Array(s):new Float64Array(s)}var te=n=>n.reduce((e,t)=>e*t,1),le=n=>n.map((e,t)=>te(n.slice(t+1)));var[Ne,Ce,Pe,$e]=[1,2,4,8],ne=({count:n,reduced:e})=>n.map((t,s)=>e[s]?1:t);function Pt({ask:n}){return{async tile(e,t,s){let o=await n("tile",{...e,pool:t,average:s});if(!o)return;let[r,i,a]=await Promise.all([de(o.high),o.low&&de(o.low),K(o.flags)]);return{...o,high:r,low:i??r,flags:new Uint8Array(a)}},texts:e=>n("texts",e),probe:e=>n("probe",e),stats:(e,t)=>n("stats",{...e,all:t}),find:(e,t)=>n("find",{...e,...t}),largest:(e,t)=>n("largest",{...e,most:[t]}),spread:(e,t)=>n("spread",{...e,exact:t})}}var se=n=>["mean","max","rms"].includes(n),$t=n=>n!=="slider"&&!se(n),ce=class n{shape;axes;constructor(e,t){this.shape=e;let s={columns:e.length-1,rows:e.length-2,panels:null,colour:null},o=["rows","columns","panels","colour"];this.axes=e.map((r,i)=>({role:o.find(a=>(t??s)[a]===i)??"slider",index:0,start:0,count:r,step:1}))}use(e){return this.axes[e]}axisOf(e){return this.axes.findIndex(t=>t.role===e)}get form(){return JSON.stringify(this.axes.map(({role:e,start:t,count:s,step:o})=>[e,t,s,o]))}get isUsual(){return this.form===new n(this.shape).form}get reduction(){return this.axes.map(e=>e.role).find(se)}setRole(e,t){let s=this.use(e),o=$t(t)?this.axisOf(t):-1;if(s.role==="columns"&&o<0){let i=["rows","panels","slider"].map(a=>this.axisOf(a)).find(a=>a>=0);if(i===void 0)return!1;this.use(i).role="columns"}o>=0&&(this.use(o).role=s.role),s.role=t;for(let r of this.axes)se(t)&&se(r.role)&&(r.role=t);return this.#e(),!0}select(e){let s=e.flatMap((r,i)=>typeof r=="number"?[]:[i]).filter(r=>!se(this.use(r).role));if(!s.length)throw new Error("leave at least one axis to show, with :");let o=this.axes.flatMap((r,i)=>$t(r.role)?[i]:[]);if(e.forEach((r,i)=>{let a={start:0,count:this.shape[i],step:1},l=typeof r=="number"?{...a,role:"slider",index:r}:r;Object.assign(this.use(i),l)}),String(s)!==String(o)){let r=["columns","rows","panels"];for(let[i,a]of s.reverse().entries())this.use(a).role=r[i]??"slider"}this.#e()}#e(){for(let[e,t]of this.axes.entries())t.role==="colour"&&(t.count<3||this.axisOf("rows")<0)&&(t.role="slider"),t.role==="slider"&&(this.position(e,t.index)===void 0&&(t.index=t.start),Object.assign(t,{start:0,count:this.shape[e],step:1}))}indexAt(e,t){let{start:s,step:o}=this.use(e);return s+t*o}position(e,t){let{start:s,count:o,step:r}=this.use(e),i=(t-s)/r+0;return Number.isInteger(i)&&i>=0&&i<o?i:void 0}selection(e={},t=!1){let s=this.axes.map((o,r)=>{let i=e[r];return i?{...o,start:this.indexAt(r,i.start),count:i.stop-i.start}:o.role==="slider"&&!t?{start:o.index,count:1,step:1}:o});return{start:s.map(o=>o.start),count:s.map(o=>o.count),step:s.map(o=>o.step),reduced:this.axes.map(o=>Number(se(o.role))),reduction:this.reduction??"mean"}}};function j({start:n,step:e,reduced:t},s){return s.map((o,r)=>t[r]?null:(n[r]??0)+o*(e[r]??1))}var Ze=n=>Number.isNaN(n)?"nan":n>0?"inf":"-inf";function Ot(n,e){let t=Math.abs(n).toExponential(99).replace(".","").split("e")[0]??"",s=/^50*$/.test(t.slice(e))&&Number(t[e-1])%2===0;return Number((s?n*(1-2**-52):n).toPrecision(e))}function Qe(n,e,t=e){let s=Ot(n,e),[o="",r=""]=s.toExponential(e-1).split("e"),i=Number(r);if(i>=-4&&i<t)return String(Number(s.toPrecision(e)));let a=String(Math.abs(i)).padStart(2,"0");return`${o.includes(".")?o.replace(/\.?0+$/,""):o}e${i<0?"-":"+"}${a}`}function he(n,e){if(!Number.isFinite(n))return Ze(n);let t=Qe(n,e);return t.includes("e+")&&Math.abs(n)<1e6?String(Ot(n,Math.floor(Math.log10(Math.abs(n)))+1)):t}function Ht(n,e){if(!Number.isFinite(n))return Ze(n);if(n===0)return Object.is(n,-0)?"-0.0":"0.0";let t=e?Math.fround:Number,s=1;for(;s<17&&t(Number(n.toPrecision(s)))!==n;)s++;if(e&&Math.abs(Number(n.toPrecision(s)))>=1e7)return Qe(n,s);let o=Qe(n,s,16);return/[.e]/.test(o)?o:`${o}.0`}function _({origin:n,exponent:e,whole:t},s,o=3){if(!Number.isFinite(s))return Ze(s);if(t&&(n!=="0"||Number.isInteger(s)))return String(BigInt(n)+BigInt(Math.round(s)));if(!e||!s)return he(s,o);let r=Math.log10(Math.abs(s))+e*Math.log10(2),i=Math.sign(s)*10**(r-Math.floor(r));return`${he(i,o)}e${r<0?"":"+"}${Math.floor(r)}`}function X(n,e,t){let s=Math.floor(Math.log10(Math.max(Math.abs(n),Math.abs(e))/(e-n)));return e>n&&s>1?Math.min(17,s+t):t}function fe(n,e){let t=100*n/e;return t>0&&t<.01?"<0.01%":n<e&&t>=99.5?">99%":`${he(t,2)}%`}var G=n=>n.toLocaleString("en");var qn=4096,et=96;function It(n,e,t,s){let o=(r,i,a)=>{let[l,c]=[e[r]??[],t[r]??[]];for(let u=0;u<(n[r]??0);u++){let[m,d]=[i+(l[u]??0),a+(c[u]??0)];r===n.length-1?s(m,d):o(r+1,m,d)}};o(0,0,0)}function Oe(n,e,t){let s=le(e);return n.map((o,r)=>Array.from({length:o},(i,a)=>t(r,a)*(s[r]??0)))}var He=class n{#e;#s;#n;static async unpack(e,t){let s=t.absent?new Uint8Array(await K(t.absent)):void 0;return new n(e,await de(t.values),s)}constructor(e,t,s){this.#e=e,this.#s=t,this.#n=s}#t(e){let{start:t,count:s,step:o,reduced:r,reduction:i}=e,a=ne(e),l=Oe(s,this.#e.shape,(h,f)=>(t[h]??0)+f*(o[h]??1)),c=Oe(s,a,(h,f)=>r[h]?0:f),[u,m]=[new Float64Array(te(a)),new Uint32Array(te(a))],d=r.includes(1)?i:void 0;It(s,l,c,(h,f)=>{if(this.#n?.[h]&&!this.#e.spread.sparse)return;let[b,y]=[this.#s[h]??0,u[f]??0];d==="max"?u[f]=Math.max(y,Math.abs(b)):u[f]=d?y+(d==="rms"?b*b:b):b,m[f]=(m[f]??0)+1-(this.#n?.[h]??0)});let g=(h,f)=>h/(m[f]??1);return{shape:a,values:d==="mean"?u.map(g):d==="rms"?u.map(g).map(Math.sqrt):u,absent:Uint8Array.from(m,h=>+!h),reduced:!!d}}#o({values:e,absent:t,reduced:s},o,r){let[i,{spread:a,boolean:l}]=[e[o]??0,this.#e];return t[o]&&!a.sparse?"--":l&&!s?i?"True":"False":a.whole&&!s||a.exponent?_(a,i,r??12):r?he(i,r):Ht(i,this.#s instanceof Float32Array&&!s)}#r(e,t){if(t===void 0)return{index:null,text:null};let s=le(e.shape);return{index:e.shape.map((r,i)=>Math.floor(t/(s[i]??1))%r),text:this.#o(e,t)}}#i({values:e,absent:t},s){let o=[];return e.forEach((r,i)=>{!t[i]&&s(r)&&o.push(i)}),o}async tile(e,t,s){let o=this.#t(e),{shape:r,values:i,absent:a}=o,l=r.map((v,x)=>Math.ceil(v/(t[x]??1))),c=te(l),[u,m,d,g]=[NaN,NaN,0,0].map(v=>new Float64Array(c).fill(v)),h=new Uint8Array(c),f=Oe(r,r,(v,x)=>x),b=Oe(r,l,(v,x)=>Math.floor(x/(t[v]??1)));if(It(r,f,b,(v,x)=>{let S=i[v]??0;if(!a[v]){if(!Number.isFinite(S)){h[x]=(h[x]??0)|(S>0?Ce:S<0?Pe:Ne);return}S>=(u[x]??0)||(u[x]=S),S<=(m[x]??0)||(m[x]=S),d[x]=(d[x]??0)+(s==="rms"?S*S:S),g[x]=(g[x]??0)+1}}),te(t)>1){if(!s)return{low:u,high:m,flags:h};let v=d.map((S,A)=>S/(g[A]??0)),x=s==="rms"?v.map(Math.sqrt):v;return{low:x,high:x,flags:h}}if(c>qn)return{low:u,high:m,flags:h};let y=X(...this.#e.spread.range,3),w=v=>Array.from(i,(x,S)=>this.#o(o,S,v));return{low:u,high:m,flags:h,exact:w(),short:w(y)}}async texts(e){let t=this.#t(e);return{texts:Array.from(t.values,(s,o)=>this.#o(t,o))}}#a(e,t){let{values:s}=e,o=r=>t.reduce((i,a)=>r*(s[a]??0)>r*(s[i]??0)?a:i);return t.length?[o(-1),o(1)]:[void 0,void 0]}async probe(e){let t=this.#t(e),s=c=>this.#i(t,c),[o,r]=this.#a(t,s(Number.isFinite)),i=(c=0)=>Math.abs(t.values[c]??0),a=s(c=>c===-1/0),l=[s(Number.isNaN)[0],s(c=>c===1/0)[0],a.length===1?a[0]:void 0,i(o)>i(r)?o:r,a[0],t.values.length===1?0:void 0];return this.#r(t,l.find(c=>c!==void 0))}async stats(e){let t=this.#t(e),{values:s}=t,o=m=>this.#i(t,m).length,r=this.#i(t,Number.isFinite),[i,a]=this.#a(t,r),l=[];if(i!==void 0&&a!==void 0){let[m=0,d=0]=[s[i],s[a]],g=X(m,d,4),h=v=>r.reduce((x,S)=>x+v(s[S]??0),0)/r.length,f=m+h(v=>v-m),b=Math.sqrt(h(v=>(v-f)**2)),y={...this.#e.spread,whole:this.#e.spread.origin!=="0"},w=v=>this.#o(t,v,g).replace("True","1").replace("False","0");l.push(["min",w(i)],["max",w(a)],["mean",_(y,f,g)],["std",_({...y,whole:!1},b,4)],["zeros",fe(o(v=>v===0),o(()=>!0))])}for(let[m,d]of Object.entries({NaN:NaN,"+inf":1/0,"-inf":-1/0})){let g=o(h=>Object.is(h,d));g&&l.push([m,G(g)])}let[c,u]=[i,a].map(m=>this.#r(t,m).index);return{pairs:l,argmin:c??null,argmax:u??null}}async find(e,{after:t,backwards:s,threshold:o}){let r=this.#t(e),i=this.#i(r,u=>o===null?!Number.isFinite(u):Math.abs(u)>o),a=le(r.shape),l=t?.reduce((u,m,d)=>u+m*(a[d]??0),0),c=s?i.findLast(u=>u<(l??1/0)):i.find(u=>u>(l??-1));return this.#r(r,c)}async largest(e,t){let s=this.#t(e),o=l=>Math.abs(s.values[l]??0),r=this.#i(s,Number.isFinite),i=Float64Array.from(r,o).sort().at(-Math.min(t,r.length))??0;return{found:r.filter(l=>o(l)>=i).sort((l,c)=>o(c)-o(l)).slice(0,t).map(l=>this.#r(s,l))}}async spread(e){let t=this.#t(e),{formats:s,quantiles:o,spread:r}=this.#e,i=this.#i(t,Number.isFinite),a=Float64Array.from(i,h=>t.values[h]??0).sort(),l=a.filter(h=>h>=(r.fillBelow??-1/0)),[c=0,u=0]=[l[0],l.at(-1)],m=new Array(et).fill(0);for(let h of l){let f=Math.min(et-1,Math.floor((h-c)/(u-c||1)*et));m[f]=(m[f]??0)+1}let d=a.map(h=>Math.abs(Number(r.origin)+h*2**r.exponent)),g=(h,f)=>d.filter(b=>b>h&&b<=f).length;return{low:c,high:u,counts:l.length?m:null,quantiles:o.map(h=>l[Math.floor(h*(l.length-1))]??null),lost:Object.values(s).map(([h,f])=>[g(h,1/0),g(0,f)]),total:a.length,exact:!0}}};function Un(n,e,t){let s=n.split(":").map(h=>h.trim()),o=h=>s.length>1&&["","None"].includes(h);if(s.length>3||!s.every(h=>o(h)||/^[+-]?\d+$/.test(h)))throw new Error(`"${n}" is no index or slice`);let[r,i,a]=s.map(h=>o(h)?void 0:Number(h));if(s.length===1&&r!==void 0){if(r<-e||r>=e)throw new Error(`${r} is outside axis ${t}, of length ${e}`);return r<0?r+e:r}let l=a??1;if(!l)throw new Error("a step can't be 0");let[c,u]=l>0?[0,e]:[-1,e-1],m=h=>Math.max(c,Math.min(u,h<0?h+e:h)),d=r===void 0?l>0?c:u:m(r),g=Math.ceil(((i===void 0?l>0?u:c:m(i))-d)/l);if(g<1)throw new Error(`"${n}" selects nothing of axis ${t}`);return{start:d,count:g,step:g>1?l:1}}function zt(n,{shape:e,axes:t,rank:s}){let r=(/^[\w.\s]*\[(.*)\]\s*$/.exec(n)?.[1]??n).split(",").map(c=>c.trim());r.at(-1)===""&&r.pop();let i=r.indexOf("..."),a=s-r.length+ +(i>=0);if(a<0)throw new Error(`that is too many indices for ${s} axes`);r.splice(i<0?r.length:i,+(i>=0),...new Array(a).fill(":"));let l=r.map((c,u)=>Un(c,e[t.indexOf(u)]??1,u));return t.map(c=>l[c]??0)}function Rt({start:n,count:e,step:t},s){let o=n+(e-1)*t+Math.sign(t),[r,i]=t>0?[0,s]:[s-1,-1];if(t===1)return e===s?":":`${n}:${o}`;let a=(i-o)*Math.sign(t)<Math.abs(t);return`${n===r?"":n}:${a?"":o}:${t}`}function Ie(n,{shape:e,axes:t,rank:s},o=[]){let r=new Array(s).fill("0");return t.forEach((i,a)=>{let[l=0,c=1,u=1]=[n.start,n.count,n.step].map(f=>f[a]),[m=1,d=1]=[e[a],o[a]],g=Math.min(l,l+(c-1)*u)*d,h=Math.min(m-g,((c-1)*Math.abs(u)+1)*d);d>1?r[i]=Rt({start:g,count:h,step:1},m):c===1&&!n.reduced[a]?r[i]=String(l):r[i]=Rt({start:l,count:c,step:u},m)}),`[${r.join(", ")}]`}function Ft(n,e){let{start:t,count:s,step:o,reduced:r,reduction:i}=n,a=s.flatMap((y,w)=>y>1||r[w]?[w]:[]),l=y=>a.flatMap((w,v)=>y(w)?[v]:[]),c=y=>y.length>1?`(${y.join(", ")})`:String(y[0]),u=l(y=>r[y]);if(e.library==="numpy"){let y=e.name+Ie(n,e),w=`axis=${c(u)}`,v={mean:`${y}.mean(${w})`,max:`abs(${y}).max(${w})`,rms:`(${y}.astype(float) ** 2).mean(${w}) ** 0.5`};return u.length?v[i]:y}let m={...n,start:t.map((y,w)=>Math.min(y,y+((s[w]??1)-1)*(o[w]??1))),step:o.map(Math.abs)},d=l(y=>(o[y]??1)<0),g=e.name+Ie(m,e)+(d.length?`.flip(${d.join(", ")})`:""),[h,f]=[e.spread.whole?`${g}.double()`:g,`dim=${c(u)}`],b={mean:`${h}.mean(${f})`,max:`${h}.abs().amax(${f})`,rms:`${h}.square().mean(${f}).sqrt()`};return u.length?b[i]:g}var Re=class n{session;setup;original;factors;engine;choices;cursor;#e=[];static async open(e,t){let s=t.local?.pool??[],o=s.some(a=>a>1),r={...t,shape:t.shape.map((a,l)=>Math.ceil(a/(s[l]??1))),labels:t.labels.map((a,l)=>(s[l]??1)>1?null:a),...o&&{home:null,panels:null}},i=r.local&&await He.unpack(r,r.local);return new n(e,r,t,i??Pt(e))}constructor(e,t,s,o){this.session=e,this.setup=t,this.original=s,this.factors=s.local?.pool??[],this.engine=o;let r=`explorer ${t.shape}`,i=t.imaging?.on?t.imaging:void 0;this.choices=e.choices.get(r)??{layout:new ce(t.shape,i),colouring:Bt(t,!!i),exploring:!1,open:new Set},e.choices.set(r,this.choices)}get layout(){return this.choices.layout}get isImage(){return this.choices.colouring.image}setImage(e){this.choices.layout=new ce(this.setup.shape,e&&this.setup.imaging||void 0),this.choices.colouring=Bt(this.setup,e),this.tell("layout")}on(e,t){this.#e.push([e,t])}tell(e){for(let[t,s]of this.#e)t.includes(e)&&s()}jumpTo(e){this.layout.axes.some((s,o)=>e[o]===null!==se(s.role))&&(this.choices.layout=new ce(this.setup.shape));let{layout:t}=this;t.axes.forEach((s,o)=>{let r=e[o]??null;r!==null&&(s.role==="slider"?s.index=r:t.position(o,r)===void 0&&Object.assign(s,{start:0,count:t.shape[o],step:1}),s.role==="panels"&&(t.position(o,r)??0)>=64&&Object.assign(s,{start:r,count:(t.shape[o]??0)-r,step:1}))}),this.cursor=e,this.tell("layout"),this.tell("jump")}name(e){return Ie(e,this.original,this.factors)}only(e){let t=this.layout.selection(),s=(i,a)=>e.map((l,c)=>l===null?a[c]??0:i(l)),[o,r]=[s(i=>i,t.start),s(()=>1,t.count)];return{...t,start:o,count:r,step:s(()=>1,t.step)}}label(e,t){return this.setup.labels[e]?.[t]}labelsAt(e){return e.map((s,o)=>{let r=s===null?void 0:this.label(o,s);return r===void 0?"":`${this.setup.dims[o]} ${r}`}).filter(Boolean).join(", ")}};function Bt(n,e){return{map:e&&n.colormap==="auto"?"viridis":n.colormap,norm:"linear",range:e?"full":"robust",pooling:e?"mean":"largest",separate:e,image:e}}var Kn={rows:"rows",columns:"columns",panels:"panels",slider:"slider"},Gn={mean:"mean",max:"max |x|",rms:"rms"};function _t(n){let e=p("div",{class:"row axes"}),t="",s=[],o=()=>{let r=`${n.layout.form} ${n.choices.exploring}`;if(r!==t){let i=e.getRootNode().activeElement?.ariaLabel,a=n.layout.axes.map((l,c)=>Vn(n,c));e.replaceChildren(...a.flatMap(([l])=>l.firstChild?[l]:[])),[t,s]=[r,a.map(([,l])=>l)],[...e.querySelectorAll("select")].find(l=>l.ariaLabel===i)?.focus()}for(let i of s)i()};return n.on(["layout"],o),o(),e}function Vn(n,e){let{setup:t,choices:s}=n,[o="",r=1,i]=[t.dims[e],t.shape[e],()=>n.layout.use(e)],a=p("span",{class:"tools"}),l=u=>{i().index=u,n.tell("layout")},c=()=>{};if(i().role==="slider"){let u=Le(o,r,l),m=p("input",{type:"range",max:String(r-1),"aria-label":`slide ${o}`}),d=p("span");m.addEventListener("input",()=>l(m.valueAsNumber)),a.append(u.element,...s.exploring?[m]:[],d),c=()=>{let[{index:g},h]=[i(),n.factors[e]??1];u.show(g),m.value=String(g),d.textContent=h>1?`\xD7${h}`:n.label(e,g)??""}}else s.exploring&&a.append(p("span",{class:"muted"},o));if(s.exploring){let u={...Kn,...!t.spread.sparse&&Gn,...[3,4].includes(r)&&{colour:"colour"}},m=Z(`role of ${o}`,u,i().role,d=>{n.layout.setRole(e,d)&&n.tell("layout"),m.value=i().role});a.append(m)}return[a,c]}function nt(n,e){try{let t=zt(e,n.original).map((o,r)=>{let i=n.factors[r]??1;if(typeof o=="number")return Math.floor(o/i);if(i===1)return o;if(o.step!==1)throw new Error("what was saved pooled can't be stepped");let a=Math.floor(o.start/i);return{start:a,count:Math.ceil((o.start+o.count)/i)-a,step:1}});if(t.some(o=>typeof o!="number"&&o.step!==1)&&n.setup.spread.sparse)throw new Error("a sparse tensor can't be stepped");return t.every(o=>typeof o=="number")?n.jumpTo(t):n.layout.select(t),n.tell("layout"),""}catch(t){return t.message}}function jt(n){let e=p("input",{class:"slices","aria-label":"slice",spellcheck:"false"}),t=p("span",{class:"small",role:"alert"}),s=(i,a)=>Object.assign(t,{textContent:i,className:`small ${a}`}),o=()=>{e.value=n.name(n.layout.selection()),e.size=Math.max(14,e.value.length),s("","")};e.addEventListener("change",()=>s(nt(n,e.value),"warning"));let r=L("copy","copy as Python",async()=>{let a=n.factors.some(l=>l>1)?n.setup.name+e.value:Ft(n.layout.selection(),n.setup);s(a,"muted"),await navigator.clipboard?.writeText(a).catch(()=>s(`${a} (not copied)`,"muted"))});return n.on(["layout"],o),o(),p("span",{class:"row"},p("span",{class:"tools"},p("code",{},n.setup.name),e,r),t)}var ue=n=>Object.fromEntries(n.map(e=>[e,e]));function Wt(n){let e=p("div",{class:"row panel"}),t=r=>{Object.assign(n.choices.colouring,r),n.tell("colour")},s=n.setup.spread.sparse?{}:ue(["mean","rms"]),o=[["map",ue([...new Set(["auto",...n.setup.choices])]),r=>r.map,r=>t({map:r})],["scale",ue(["linear","log","symlog"]),r=>r.norm,r=>t({norm:r})],["range",ue(["robust","full"]),r=>Array.isArray(r.range)?"":r.range,r=>t({range:r})],["pooling",{largest:"largest |x|",...ue(["max","min"]),...s},r=>r.pooling,r=>t({pooling:r})],["panels",ue(["shared","separate"]),r=>r.separate?"separate":"shared",r=>t({separate:r==="separate"})]];for(let[r,i,a,l]of o){let c=Z(`colour ${r}`,i,a(n.choices.colouring),l);n.on(["colour","layout"],()=>{c.value=a(n.choices.colouring)}),e.append(p("label",{class:"tools"},p("span",{class:"muted"},r),c))}return e}var ze=90;function Dt(n,e){let t=p("div",{class:"panel distribution"}),s=!1,o=()=>{},r=z(async()=>{if(!n.choices.open.has("distribution"))return;let i=await n.engine.spread(n.layout.selection(),s);if(s=!1,!i)return;if(!i.counts)return t.replaceChildren("there is no finite value");let a=L("count exactly","count exactly",()=>{s=!0,a.disabled=!0,r()}),[l,c]=Jn(n,i,e());o=c;let u=h=>_(n.setup.spread,h,X(i.low,i.high,4)),m=n.setup.spread.sparse?" stored":"",d=`${i.exact?"all":"a sample of"} ${G(i.total)} finite${m} values`,g=n.setup.quantiles.map((h,f)=>{let b=i.quantiles[f]??null;return p("span",{},p("span",{class:"muted"},`${100*h}% `),b===null?"unknown":u(b))});t.replaceChildren(l,p("div",{class:"row spread small",style:`width:${e()}px`},...[u(i.low),"square-root heights; drag to set the colour range",u(i.high)].map((h,f)=>p("span",{class:f===1?"muted":""},h))),p("div",{class:"row"},...g,p("span",{class:"muted"},d),...i.exact?[]:[a]),Yn(n,i))});return n.on(["layout"],r),n.on(["colour"],()=>o()),r(),t}function Yn({setup:n},{lost:e,total:t,exact:s}){let o=(i=0)=>i?s?`${G(i)} (${fe(i,t)})`:`about ${fe(i,t)}`:s?"0":"none seen",r=(i,a,l)=>p("tr",{},p("th",{},a),...l.map(c=>p(i,{},c)));return p("table",{},r("th","",Object.keys(n.formats)),r("td","would overflow",e.map(([i])=>o(i))),r("td","would flush to 0",e.map(([,i])=>o(i))))}function Jn(n,{low:e,high:t,counts:s},o){let r=p("canvas",{role:"img","aria-label":"histogram"}),i=s??[],a=()=>{let m=q(r,o,ze);if(!m)return;let{range:d}=n.choices.colouring;if(Array.isArray(d)){let[f=0,b=0]=d.map(y=>(y-e)/(t-e)*o);m.fillStyle="rgba(230, 160, 20, 0.25)",m.fillRect(f,0,b-f,ze)}m.fillStyle=n.setup.marks.ink;let[g,h]=[Math.max(...i),o/i.length];i.forEach((f,b)=>{let y=f?Math.max(1.5,Math.sqrt(f/g)*ze):0;m.fillRect(Math.round(b*h),ze-y,Math.max(1,Math.round(h)-1),y)})},l,c=({offsetX:m})=>e+Math.max(0,Math.min(1,m/o))*(t-e),u=m=>{n.choices.colouring.range=m,n.tell("colour")};return r.addEventListener("pointerdown",m=>{r.setPointerCapture(m.pointerId),l=c(m)}),r.addEventListener("pointermove",m=>{let d=c(m);l!==void 0&&d!==l&&u([Math.min(l,d),Math.max(l,d)])}),r.addEventListener("lostpointercapture",()=>{l=void 0}),r.addEventListener("dblclick",()=>u("robust")),a(),[r,a]}function Fe(n,e,t){let s=!0,r=Z(e,{all:"in all slices",one:"in this slice"},"all",c=>{s=c==="all",t()}),i=p("span",{},r),a=()=>{i.hidden=n.layout.axisOf("slider")<0};return n.on(["layout"],a),a(),{element:i,selection:(c={})=>n.layout.selection(c,s)}}function qt(n){let{engine:e}=n,t=p("div",{class:"row",role:"status"}),s=Fe(n,"search",()=>t.replaceChildren()),o=s.selection,r="";n.on(["layout"],()=>{r!==JSON.stringify(o())&&t.replaceChildren()});let i=(f,b,y)=>{b!==void 0&&(t.textContent=b?"":y,b&&n.jumpTo(j(f,b)))},a=async(f,b)=>{let y=o(),w=n.cursor?.map((S,A)=>S===null||y.count[A]===1?0:n.layout.position(A,S)),v=w?.every(S=>S!==void 0)?w:null;t.textContent="searching\u2026";let x=await e.find(y,{after:v,backwards:f,threshold:b});x&&!x.index&&v&&(x=await e.find(y,{after:null,backwards:f,threshold:b})),i(y,x?.index,"there is none")},l=(f,b)=>[L("\u25C2",`previous ${f}`,()=>a(!0,b())),L("\u25B8",`next ${f}`,()=>a(!1,b()))],c=f=>async()=>{let b=o();i(b,(await e.stats(b,!0))?.[f],"there is no finite value")},u=p("input",{class:"box",type:"number",step:"any",min:"0",value:"1","aria-label":"threshold"}),m=p("input",{class:"box",type:"number",min:"1",max:"100",value:"10","aria-label":"how many"}),d=async()=>{let f=o(),b=await e.largest(f,Math.max(1,Math.min(100,Math.round(m.valueAsNumber)||10))),y=({index:w,text:v})=>{let x=j(f,w??[]),S=`${n.name(n.only(x))} = ${v}`;return L(`${S} ${n.labelsAt(x)}`.trim(),S,()=>n.jumpTo(x))};r=JSON.stringify(f),t.replaceChildren(...(b?.found??[]).map(y))},g=(...f)=>p("span",{class:"tools"},...f),h=p("div",{class:"row"},s.element,g("NaN or inf",...l("NaN or infinity",()=>null)),g(L("min","go to the minimum",c("argmin")),L("max","go to the maximum",c("argmax"))),g("|x| >",u,...l("beyond the threshold",()=>Math.abs(u.valueAsNumber||0))),g(m,L("largest","list the largest",d)));return p("div",{class:"panel"},h,t)}var[st,Xn,Ut,Kt]=[10,18,112,2**16],Qn=4e6,Zn={ArrowUp:[-1,0],ArrowDown:[1,0],ArrowLeft:[0,-1],ArrowRight:[0,1],PageUp:[-st,0],PageDown:[st,0]};function Gt(n,e){let t=p("table",{role:"grid","aria-label":"values"}),s=p("div",{},t),o=p("div",{class:"grid",tabindex:"0","aria-label":"scroll the values"},s),r=p("span",{class:"muted small",role:"status"}),i=p("code"),[a,l,c,u]=[[0,0],[0,0],[0,0],[0,0]],m="",d=M=>[M(0),M(1)],g=()=>{let[M,T]=[n.layout.axisOf("rows"),n.layout.axisOf("columns")];return M<0?[T,-1]:[M,T]},h=()=>d(M=>n.layout.axes[g()[M]]?.count??1),f=()=>d(M=>Math.min(h()[M],M?Math.max(1,Math.floor(e()/Ut)):st)),b=M=>h()[M]-f()[M],y=M=>Math.min(Qn,b(M)*(M?Ut:Xn)),w=async(M,T,N)=>{let{layout:k}=n,[E,O]=g(),P={};for(let $ of["panels","colour"])P[k.axisOf($)]={start:0,stop:1};for(let $ of[0,1])P[g()[$]]={start:M[$],stop:M[$]+T[$]};let H=k.selection(P),I=(await n.engine.texts(H))?.texts,C=($,F)=>E<O||O<0?$*T[1]+F:F*T[0]+$;return N(n.name(H)),I&&Array.from({length:T[0]},($,F)=>Array.from({length:T[1]},(oe,V)=>I[C(F,V)]??""))},v=(M,T)=>{let N=g()[M],k=N<0?void 0:n.layout.indexAt(N,T);return k===void 0?"":`${k*(n.factors[N]??1)} ${n.label(N,k)??""}`},x=()=>{for(let M of t.querySelectorAll("td")){let T=d(k=>Number(M.dataset[k?"column":"row"])),N=k=>(T[k]-l[k])*(T[k]-c[k])<=0;M.ariaSelected=String(N(0)&&N(1))}},S=z(async()=>{if(!n.choices.open.has("values"))return;m!==n.layout.form&&([m,a,l,c]=[n.layout.form,[0,0],[0,0],[0,0]],o.scrollTo(0,0));let M=a,T=await w(M,f(),P=>{i.textContent=P});if(!T||m!==n.layout.form)return;let N=p("tr",{},p("th"),...(T[0]??[]).map((P,H)=>p("th",{},v(1,M[1]+H)))),k=(P,H)=>{let I=C=>({"data-row":`${M[0]+H}`,"data-column":`${M[1]+C}`});return p("tr",{},p("th",{},v(0,M[0]+H)),...P.map((C,$)=>p("td",I($),C)))};t.replaceChildren(N,...T.map(k));let[E,O]=[t.offsetHeight,t.offsetWidth];Object.assign(o.style,{height:`${E}px`,width:`${O}px`}),Object.assign(s.style,{height:`${E+y(0)+16}px`,width:`${O+y(1)+16}px`}),x()}),A=async()=>{let M=d(E=>Math.abs(c[E]-l[E])+1),T="",N=M[0]*M[1]>Kt,k=N?void 0:await w(d(E=>Math.min(l[E],c[E])),M,E=>{T=E});N&&(r.textContent=`at most ${Kt} values can be copied`),k&&(await navigator.clipboard.writeText(k.map(E=>E.join("	")).join(`
`)),r.textContent=`copied ${T}`)};o.addEventListener("scroll",()=>{let M=[o.scrollTop,o.scrollLeft],T=k=>Math.abs(M[k]-u[k])>=1,N=k=>Math.round(Math.min(1,M[k]/(y(k)||1))*b(k));[a,u]=[d(k=>T(k)?N(k):a[k]),M],S()});for(let M of["pointerdown","pointerover"])t.addEventListener(M,T=>{let{row:N,column:k}=T.target.dataset;N===void 0||!T.buttons||(c=[Number(N),Number(k)],M==="pointerdown"&&!T.shiftKey&&(l=c),x())});return o.addEventListener("keydown",M=>{let T=Zn[M.key],N=(M.ctrlKey||M.metaKey)&&M.key==="c";if(!(!T&&!N)){if(M.preventDefault(),!T)return void A();c=d(k=>Math.max(0,Math.min(h()[k]-1,c[k]+T[k]))),M.shiftKey||(l=c),a=d(k=>Math.min(c[k],Math.max(a[k],c[k]-f()[k]+1))),u=d(k=>a[k]/(b(k)||1)*y(k)),o.scrollTo(u[1],u[0]),S()}}),n.on(["layout"],S),queueMicrotask(S),p("div",{class:"panel"},o,p("div",{class:"row"},L("copy","copy the selected values",A),i,r))}var ot=12,es={max:"maximum",min:"minimum",mean:"mean",rms:"rms"},rt=n=>[0,2,4].map(e=>Number.parseInt(n.replace("#","").slice(e,e+2),16));function ts(n){let e=Math.floor(n.length/500)+ +(n.length>=64),[t=0,s=0,o=0,r=0]=[0,e,-1-e,-1].map(a=>n.at(a)),i=(o-s)/4;return s===o?[t,r]:[t>=s-4*i?t:s-i,r<=o+4*i?r:o+i]}function Vt(n,{spread:e},t,s){let[o,r]=e.range,[i,a]=[o<0&&r>0,o<0&&r<=0],l=i?"largest":a?"min":"max",c=s?t.pooling==="largest"?l:t.pooling:"max",u=i&&(c==="largest"||!s&&e.sparse),m=e.fillBelow??-1/0,d=new Float64Array(n.high.length);for(let h=0;h<d.length;h++){let f=n.high[h]??NaN,b=n.low[h]??f,y=b>=m?b:f;d[h]=f<m?NaN:u?Math.max(f,-y):c==="min"?y:f}let g=c==="largest"?"largest |x|":es[c];return{values:d,magnitudes:u,words:g}}function ns(n){let e=n.slice().sort();return e.subarray(0,e.findLastIndex(Number.isFinite)+1)}function it(n,e,t,s){let{spread:o}=e,r=s&&t.norm!=="log"?void 0:ns(n),[i,a]=s||!r?o.range:[r[0]??0,r.at(-1)??0],l=s||!r?o.usual:ts(r),c=Array.isArray(t.range)?t.range:void 0,[u,m]=c??(t.range==="robust"?l:[i,a]),d=t.norm==="log",g=u<0&&m>0&&!d&&!t.image;if(g&&!c&&([u,m]=[Math.min(u,-m),Math.max(m,-u)]),d){m=Math.max(m,-u)||1;let E=r?.reduce((O,P)=>P?Math.min(O,Math.abs(P)):O,m)??m;u=c&&u>0?u:Math.min(m/10,Math.max(E,m*1e-12))}else o.whole&&!c&&(s||r?.every(Number.isInteger))&&([u,m]=[Math.floor(u),Math.ceil(m)]);let h=t.norm==="linear",f=s&&o.whole&&h&&!c&&m>u&&m-u<11,b=o.sparse?"pattern":"Blues",y=g?"RdBu_r":m<=0&&u<0?`${b}_r`:b,w=e.ramps[t.map==="auto"?y:t.map]??"",x=((f&&t.map==="auto"?e.categories.slice(0,m-u+1):void 0)??w.match(/.{6}/g)??[]).map(rt),S=Math.max(m,-u)/1e3,A={linear:E=>E,log:E=>Math.log(Math.abs(E)),symlog:E=>Math.sign(E)*Math.log1p(Math.abs(E)/S)}[t.norm],[M,T]=[A(u),A(m)-A(u)],N=m||o.origin!=="0"?.5:0,k=X(u,m,3);return{steps:x,top:(Math.max(a,d?-i:a)>m?"\u2265":"")+_(o,m,k),bottom:(i<u?"\u2264":"")+_(o,u,k),colour(E){let O=T>0?Math.max(0,Math.min(1,(A(E)-M)/T)):N;return x[Math.round(O*(x.length-1))]??[0,0,0]}}}function re(n,e,{marks:t,spread:s}){if(n&Ne)return t.nan;if(n&Ce)return t.posinf;if(n&Pe&&!s.masked)return t.neginf;if(n&$e)return null;if(Number.isNaN(e))return s.sparse?t.unstored:t.masked}function Yt(n,e,t,s){let{marks:o,spread:r}=t,i=new Map;e.forEach((d,g)=>{let h=re(n.flags[g]??0,d,t);if(h===void 0)return;let f=i.get(h)??i.set(h,[]).get(h);f&&f.length<=ot&&f.push(g)});let a={nan:"NaN",posinf:"+inf",neginf:"-inf",masked:"masked",unstored:"not stored"},l=[],c=[];for(let[d,g]of Object.entries(a)){let h=o[d],f=i.get(h)??[];f.length&&c.push([h,g]),f.length<=ot&&!["masked","unstored"].includes(d)&&l.push(...f.map(y=>[y,h]))}i.has(null)&&c.push(["#999","hatched: not read"]);let u=e.reduce((d,g)=>d+ +!Number.isNaN(g),0);r.sparse&&u<=ot&&e.length>256&&e.forEach((d,g)=>{Number.isNaN(d)||l.unshift([g,o.ink])});let m=s&&u>=16?ss(n,e,t):[];return m.length&&c.push([o.outlier,"ring: far from the rest"]),{rings:[...m.map(d=>[d,o.outlier]),...l],legend:c}}function ss({low:n,high:e},t,{spread:s}){let o=[];t.forEach((a,l)=>{let c=(n[l]??0)>=(s.fillBelow??-1/0)?n[l]??0:s.centre,u=Math.max((e[l]??0)-s.centre,s.centre-c);Number.isNaN(a)||u<=(o[3]?.[1]??-1)||(o.push([l,u]),o.sort((m,d)=>d[1]-m[1]).splice(4))});let r=t.length>256?2:10,i=a=>{let[l=0,c=0]=[o[a-1]?.[1],o[a]?.[1]];return l>c&&l>=r*c};return o.slice(0,[3,2,1].find(i)??0).map(([a])=>a)}var[Jt,Be,os]=[260,44,5],rs=2**16;function Xt(n){let e=p("div",{class:"profile-list"}),t="magnitude",s={magnitude:"max |x|",max:"max",...!n.setup.spread.sparse&&{rms:"rms",mean:"mean"}},o=Z("profile of",s,t,c=>{t=c,l()}),r=Fe(n,"profile",()=>l()),i=p("div",{class:"panel profiles"},p("div",{class:"row"},o,r.element),e),a="",l=z(async()=>{if(!n.choices.open.has("profiles"))return;let c=JSON.stringify([t,r.selection(),n.layout.form]);if(c===a)return;a=c;let u=["columns","rows","panels"].map(d=>n.layout.axisOf(d)),m=await Promise.all(u.filter(d=>d>=0).map(d=>is(n,d,t,r.selection)));e.replaceChildren(...m)});return n.on(["layout"],l),l(),i}async function is(n,e,t,s){let{layout:o,setup:r,engine:i}=n,[a,l]=[s(),r.dims[e]??""],c=t==="mean"||t==="rms"?t:null,{count:u}=o.use(e),m=Math.ceil(u/rs),d=await i.tile(a,ne(a).with(e,m),c);if(!d)return p("div");let g=r.spread.fillBelow??-1/0,h=Array.from(d.high,(E,O)=>{let P=d.low[O]??0;return E<g?NaN:t!=="magnitude"?E:Math.max(Math.abs(E),P<g?0:Math.abs(P))}),f=E=>Math.abs(h[E]??0)||0,b=t==="max"?E=>h[E]??0:f,y=[...h.keys()].filter(E=>!Number.isNaN(h[E])).sort((E,O)=>b(O)-b(E)).slice(0,os),w=p("canvas",{role:"img","aria-label":`profile along ${l}`}),v=q(w,Jt,Be),[x,S]=[h.reduce((E,O,P)=>Math.max(E,f(P)),0)||1,Jt/h.length],A=h.some(E=>E<0)?Be/2:Be;h.forEach((E,O)=>{let P=d.flags[O]?re(d.flags[O]??0,0,r):void 0;if(!v)return;v.fillStyle=P===null?r.marks.unstored:P??r.marks.ink;let[H,I]=P===void 0?[A,-E/x*A]:[0,Be];v.fillRect(Math.floor(O*S),H,Math.max(1,Math.floor(S)-+(S>3)),I)});let M=y.map(async E=>{let O=s({[e]:{start:E*m,stop:Math.min(u,(E+1)*m)}}),P=async()=>j(O,(await i.largest(O,1))?.found[0]?.index??O.start.map(()=>0)),H=m>1?(await P())[e]??0:o.indexAt(e,E),I=n.label(e,H),C=`${H*(n.factors[e]??1)}${I===void 0?"":` \u201C${I}\u201D`}`,$=L("",`${l} ${C}`,async()=>n.jumpTo(await P()));return $.append(p("b",{},C)," ",p("span",{class:"muted"},_(r.spread,h[E]??0))),$}),T=d.flags.some(E=>E&$e)?" (partly read)":"",N=`along ${l}${m>1?`, in blocks of ${m}`:""}${T}`,k=p("div",{class:"row ranking","aria-label":`top of ${l}`},...await Promise.all(M));return p("div",{class:"panel"},p("div",{class:"muted small"},N),w,k)}function Qt(n,e){let[t,s]=[p("div"),p("div",{class:"panel below"})],r=Object.entries({find:()=>qt(n),colour:()=>Wt(n),profiles:()=>Xt(n),distribution:()=>Dt(n,e),values:()=>Gt(n,e)}).map(([a,l])=>{let c,u=()=>{let d=n.choices.open.has(a);if(m.ariaPressed=String(d),!d)return c?.remove();c&&n.tell("layout"),c??=l(),(a==="profiles"?t:s).append(c)},m=L(a,a,()=>{n.choices.open.delete(a)||n.choices.open.add(a),u()});return u(),m});if(n.setup.imaging){let a=L("image","image",()=>n.setImage(!n.isImage)),l=()=>a.setAttribute("aria-pressed",String(n.isImage));n.on(["layout"],l),l(),r.push(a)}return{toolbar:p("div",{class:"row"},p("span",{class:"row tight"},...r),jt(n)),beside:t,below:s}}function Zt(n){let e=p("div",{class:"row selection"}),t=z(async()=>{let{layout:s,choices:o,setup:r}=n,i=s.selection(),a=!s.reduction&&String(i.count)===String(r.shape);e.hidden=a||!o.exploring;let l=e.hidden?void 0:await n.engine.stats(i,!1);if(!l)return;let c=l.pairs.map(([m,d])=>p("span",{},p("span",{class:"muted"},`${m} `),d)),u=n.factors.some(m=>m>1);e.replaceChildren(p("i",{class:"muted"},u?"selection, of the pooled values":"selection"),...c)});return n.on(["layout"],t),t(),e}var as=50;function _e({choices:n,setup:e}){let{pooling:t}=n.colouring;return(t==="mean"||t==="rms")&&!e.spread.sparse?t:null}var je=n=>`${n.layout.selection().start} ${_e(n)}`;function at({layout:n}){return Math.min(64,n.axes[n.axisOf("panels")]?.count??1)}async function en(n,e,t){let{layout:s}=n,o=["panels","rows","columns","colour"].map(w=>s.axisOf(w)),r=at(n),i=[{start:0,stop:r,pool:1},e,t,{start:0,stop:3,pool:1}],a=Object.fromEntries(o.map((w,v)=>[w,i[v]])),l=s.axes.map((w,v)=>i[o.indexOf(v)]?.pool??1),[c,u]=[s.selection(a),je(n)],m=await n.engine.tile(c,l,_e(n)),d=le(ne(c).map((w,v)=>Math.ceil(w/(l[v]??1)))),[g=0,h=0,f=0,b=0]=o.map(w=>d[w]),y=(w,v,x)=>v?Math.floor(w/v)%x:0;return m&&{...m,key:u,rows:e,columns:t,panels:r,at:(w,v,x,S=0)=>w*g+v*h+x*f+S*b,place:w=>[y(w,g,r),y(w,h,U(e)),y(w,f,U(t))]}}function lt(n,e){let{setup:t,layout:s}=e,{colouring:o}=e.choices,[r,i]=[U(n.rows),U(n.columns)],a=n.rows.pool*n.columns.pool>1,{values:l,magnitudes:c,words:u}=Vt(n,t,o,a),m=o.separate&&n.panels>1,d=s.axisOf("colour")>=0,g=!(a||s.reduction||t.spread.sparse),h=d||m?void 0:it(l,t,o,g),f=t.imaging?.range??[],b=new Map(Object.values(t.marks).map(N=>[N,rt(N)])),y=Array.from({length:n.panels},(N,k)=>{let E=(C,$=0)=>n.at(k,Math.floor(C/i),C%i,$),P=d?void 0:h??it(Float64Array.from({length:r*i},(C,$)=>l[E($)]??NaN),t,o,!1),H=(C,$)=>{let[F,oe]=f[$]??t.spread.range;return 255*((l[E(C,$)]??0)-F)/(oe-F)},I=new Uint8ClampedArray(4*r*i);for(let C=0;C<r*i;C++){let $=E(C),F=l[$]??NaN,oe=n.flags[$]??0;d&&(oe|=(n.flags[E(C,1)]??0)|(n.flags[E(C,2)]??0));let V=re(oe,F,t);if(V===null)continue;let ye=V?b.get(V):P?.colour(F);for(let Q=0;Q<3;Q++)I[4*C+Q]=ye?.[Q]??H(C,Q);I[4*C+3]=V===t.marks.unstored?as:255}return I}),w=y.map(N=>{let k=new OffscreenCanvas(i,r);return k.getContext("2d")?.putImageData(new ImageData(N,i),0,0),k}),v=s.axisOf("rows")<0,x=`${G(n.rows.pool)}\xD7${G(n.columns.pool)}`,S=_e(e)??"minimum to maximum",A=v?`${S} of each ${G(n.columns.pool)}`:`${u} in each ${x} block`,M=s.axes[s.axisOf("panels")]?.count??1,T=[a?A:`one ${v?"point":"cell"} for each ${c?"|x|":"value"}`,o.norm!=="linear"&&!v&&`${o.norm} scale`,m&&!d&&!v&&"each panel on its own scale",M>n.panels&&`the first ${n.panels} of ${G(M)} panels`];return{pictures:w,pixels:y,values:l,scale:l.some(Number.isFinite)?h:void 0,magnitudes:c||o.norm==="log",...Yt(n,l,t,!(o.image||s.reduction||_e(e))),caption:T.filter(Boolean).join("; ")}}var[tn,ls]=[25,64],[cs,nn,us,sn]=[175,420,72,22],[ie,ms]=[4,13];function on(n,e,t){let s=Math.max(1,Math.round(e));return n<=s?[1,Math.floor(s/n)*n]:[Math.ceil(n/Math.max(1,Math.floor(s/t))),s]}var We=class{rows;columns;isLine;panels;across;title;constructor(e,t){let{layout:s,setup:o}=e,r=s.axisOf("rows"),[i,a]=[s.axes[r]?.count??1,s.use(s.axisOf("columns")).count];this.isLine=r<0,this.panels=at(e),this.title=s.axisOf("panels")<0?0:ms;let l=o.labels[r]?Math.min(nn,15*i):0,c=this.panels>1||e.isImage?nn*.8:Math.max(cs,l),u=M=>[c/Math.ceil(this.panels/M)-this.title-ie*+(this.panels>1),Math.floor((t+ie)/M-ie)],m=M=>{let[T,N]=u(M);return this.isLine?Math.min(T,N/4):Math.min(T/i,N/a,sn)},d=Array.from({length:this.panels},(M,T)=>this.panels-T);this.across=d.reduce((M,T)=>m(T)>m(M)?T:M);let[g,h]=u(this.across).map(Math.floor),f=Math.min(g/i,h/a,sn),[b,y]=[i*f,a*f];b<g/3&&(b=Math.max(b,Math.min(i*12,g/2))),y<Math.min(g,h)/2&&(y=Math.max(y,Math.min(a*12,h)));let w=this.isLine||e.isImage?1:2,[v,x]=on(i,b,w),[S,A]=on(a,this.isLine?Math.min(h,a*24):y,w);this.isLine&&(x=Math.min(us,g)),o.home&&s.isUsual&&!l&&!e.isImage&&([x,A]=o.home.size,[v,S]=[o.home.pool.at(-2)??1,o.home.pool.at(-1)??1]),this.rows=this.isLine?new ee(1,1,x,x,x):new ee(i,v,x,Math.max(x,g),tn),this.columns=new ee(a,S,A,h,ls)}get atHome(){return this.rows.atHome&&this.columns.atHome}get#e(){return[this.columns.pixels+ie,this.title+this.rows.pixels+ie]}get size(){let[e,t]=this.#e;return[e*this.across-ie,t*Math.ceil(this.panels/this.across)-ie]}corner(e){let[t,s]=this.#e;return[e%this.across*t,Math.floor(e/this.across)*s+this.title]}locate(e,t){let[s,o]=this.#e,r=Math.min(this.across-1,Math.floor(e/s)),i=Math.max(0,Math.min(this.panels-1,Math.floor(t/o)*this.across+r)),[a,l]=this.corner(i);return[i,e-a,t-l]}zoomBy(e,t=this.columns.pixels/2,s=this.rows.pixels/2){let[o,r]=[this.rows.scale,this.columns.scale],i=e*(this.isLine||o>=tn?r:Math.min(o,r));this.rows.zoom(i,s),this.columns.zoom(i,t)}};var rn=12,ps=n=>n.replace(/^([≤≥]?)-/,"$1\u2212");function ct(...n){return p("div",{class:"ends muted small"},...n.map(e=>p("div",{},ps(e))))}function an({scale:n,magnitudes:e}){if(!n)return[];let t=100/n.steps.length,s=n.steps.map((r,i)=>`rgb(${r}) ${i*t}% ${(i+1)*t}%`),o=p("div",{class:"bar",role:"img","aria-label":"colour bar"});return o.style.background=`linear-gradient(to top, ${s})`,[o,ct(n.top,e?"|x|":"",n.bottom)]}function ln({caption:n,legend:e}){let t=([s,o])=>p("span",{},p("span",{style:`color:${s}`},"\u25A0 "),p("span",{class:"muted"},o));return[p("span",{class:"muted"},n),...e.map(t)]}function ut(n,e,t,s,o){let r=e.setup.labels[t];if(n.hidden=!r,!r)return;n.style[o==="top"?"width":"height"]||=`${Math.min(84,6.2*r.reduce((l,c)=>Math.max(l,c.length),0))+6}px`;let i=Math.ceil(rn/s.scale),a=[];for(let l=Math.ceil(s.indexAt(0)/i)*i;l<=s.indexAt(s.pixels-1);l+=i){let c=s.toPixel(l+.5),u=p("span",{style:`${o}:${c-rn/2}px`},r[e.layout.indexAt(t,l)]??"");c>=0&&c<=s.pixels&&a.push(u)}n.replaceChildren(...a)}var cn=8,mn={font:"11px Menlo, Consolas, monospace",textAlign:"center",textBaseline:"middle"},mt=({rows:n,columns:e})=>e.scale>=30&&n.scale>=14;function un(n,e){return[n.toPixel(e.start),U(e)*e.pool*n.scale]}function ge(n,e,t){return n.toPixel(e.start+(t+.5)*e.pool)}function pn(n,e,t,s){n.beginPath(),n.arc(e,t,7,0,2*Math.PI);for(let[o,r]of[[4,"#fff"],[2,s]])Object.assign(n,{lineWidth:o,strokeStyle:r}),n.stroke()}function ds(n,e,t){n.beginPath();for(let s=0;s<e+t;s+=6)n.moveTo(s,0),n.lineTo(s-t,t);Object.assign(n,{lineWidth:.7,strokeStyle:"#999",globalCompositeOperation:"destination-over"}),n.stroke(),n.globalCompositeOperation="source-over"}function hs(n,{rows:e,columns:t}){n.fillStyle="rgba(255, 255, 255, 0.35)";for(let s=Math.floor(t.start)+1;t.toPixel(s)<t.pixels;s++)n.fillRect(Math.round(t.toPixel(s)),0,1,e.pixels);for(let s=Math.floor(e.start)+1;e.toPixel(s)<e.pixels;s++)n.fillRect(0,Math.round(e.toPixel(s)),t.pixels,1)}function dn(n,e,t,s,o){let{rows:r,columns:i}=s;n.imageSmoothingEnabled=!1;for(let{tile:u,painted:m}of e){let[[d,g],[h,f]]=[un(r,u.rows),un(i,u.columns)];n.clearRect(h,d,f,g),n.drawImage(m.pictures[t],h,d,f,g)}let{tile:a,painted:l}=e.at(-1);if(l.legend.some(([,u])=>u.startsWith("hatched"))&&ds(n,i.pixels,r.pixels),i.scale>=14&&r.scale>=14&&hs(n,s),!(o&&mt(s)&&a.short)){for(let[u,m]of l.rings){let[d,g,h]=a.place(u);d===t&&pn(n,ge(i,a.columns,h),ge(r,a.rows,g),m)}return}Object.assign(n,mn);let c=U(a.columns);for(let u=0;u<c*U(a.rows);u++){let[m,d]=[Math.floor(u/c),u%c],g=a.short[a.at(t,m,d)]??"";if(n.measureText(g).width>i.scale-2)continue;let[h=0,f=0,b=0,y=0]=l.pixels[t]?.subarray(4*u,4*u+4)??[];n.fillStyle=.3*h+.59*f+.11*b>140?"#111":"#fff",y<255&&(n.fillStyle=J),n.fillText(g,ge(i,a.columns,d),ge(r,a.rows,m)+.5)}}function hn({tile:n,painted:e},t,{spread:s}){let[o=NaN,r=NaN]=[n.low[t],n.high[t]];return Number.isNaN(e.values[t])?s.sparse&&!n.flags[t]?[0,0]:[NaN,NaN]:[o>=(s.fillBelow??-1/0)?o:r,r]}function fn(n,e){let t=[1/0,-1/0];for(let s=0;s<n.tile.high.length;s++){let[o,r]=hn(n,s,e);o<t[0]&&(t[0]=o),r>t[1]&&(t[1]=r)}return t}function gn(n,e,t,s,o,[r,i]){let{tile:a,painted:l}=e,[{columns:c},u,m]=[s,s.rows.pixels,U(a.columns)],d=a.columns.pool*c.scale,g=Array.from({length:m},(x,S)=>a.at(t,0,S)),h=x=>i>r?(x-r)/(i-r):x*0+.5,f=g.map(x=>hn(e,x,o).map(h)),b=x=>f[x]?.[1]??NaN,y=x=>ge(c,a.columns,x),w=(x=0)=>u-cn-x*(u-2*cn);n.globalAlpha=d>8?.45:1,g.forEach((x,S)=>{let A=re(a.flags[x]??0,b(S),o);A!==void 0&&(n.fillStyle=A??"rgba(128, 128, 128, 0.3)",n.fillRect(y(S)-Math.max(d,1.5)/2,0,Math.max(d,1.5),u))});let v=o.marks.ink;Object.assign(n,{globalAlpha:1,fillStyle:v,strokeStyle:v,lineJoin:"round"}),n.lineWidth=d<3?1:1.5;for(let x=0,S=0;x<m;x=++S)if(!Number.isNaN(b(x))){for(;!Number.isNaN(b(S+1));)S++;n.beginPath();for(let A=x;A<=S;A++)n.lineTo(y(A),w(b(A)));for(let A=S;A>=x;A--)n.lineTo(y(A),w(f[A]?.[0]));n.fill(),n.stroke();for(let A=x;A<=S&&(d>=8||x===S);A++)n.beginPath(),n.arc(y(A),w(b(A)),2.2,0,2*Math.PI),n.fill()}Object.assign(n,mn,{fillStyle:J}),g.forEach((x,S)=>{let A=a.short?.[x];if(!A||d<30||n.measureText(A).width>d-2)return;let M=Number.isNaN(b(S))?.5:b(S),T=M>.85||M>.15&&(b(S-1)+b(S+1))/2>M;n.fillText(A,y(S),w(M)+(T?12:-11))});for(let[x,S]of d<30?l.rings:[]){let[A,,M]=a.place(x),[T=NaN,N=NaN]=f[M]??[];A===t&&pn(n,y(M),w(Number.isNaN(N)?.5:N>=1-T?N:T),S)}}function bn(n,e,t,{rows:s,columns:o}){if(o.scale<5||s.scale<5)return;let[r,i]=[o.toPixel(t),s.toPixel(e)];for(let[a,l]of[[1.5,"#fff"],[.5,"#111"]])Object.assign(n,{lineWidth:1,strokeStyle:l}),n.strokeRect(r+a,i+a,o.scale-2*a,s.scale-2*a)}var De=class{element=p("div",{class:"readout",role:"tooltip",hidden:""});#e;#s;#n;#t="";constructor(e){this.#e=e,this.#s=z(async()=>{let t=this.#n;if(t&&e.layout.axisOf("colour")>=0&&te(ne(t))<=4){let c=await e.engine.texts(t);c&&t===this.#n&&this.#o(`${e.name(t)} = ${c.texts.join(", ")}`);return}let s=t&&await e.engine.probe(t);if(!s||t!==this.#n)return;let o=e.name(t);if(!s.index)return this.#o(o,"zoom in for values");let r=j(t,s.index),i=e.name(e.only(r)),a=e.choices.colouring.pooling!=="largest",l=s.note??(i===o?"":`${a?"largest |x| in":"stands out in"} ${o}`);this.#o(`${i} = ${s.text}`,e.labelsAt(r),l)})}show(e,t,s,o){let r=this.#e.name(e);if(this.element.hidden=!1,`${r} ${t}`!==this.#t){this.#t=`${r} ${t}`,this.#n=t===void 0?e:void 0;let i=j(e,e.start.map(()=>0));this.#n?this.#o(r):this.#o(`${r} = ${t}`,this.#e.labelsAt(i)),this.#n&&this.#s()}this.element.style.left=`${s}px`,this.element.style.top=`${o}px`,this.#r()}hide(){this.element.hidden=!0,this.#n=void 0,this.#t=""}#o(e,...t){let{reduction:s}=this.#e.layout,o=[...t,s?`${s==="max"?"max |x|":s} over the slices`:""];this.element.replaceChildren(p("code",{},e),...o.filter(Boolean).map(r=>p("div",{},r))),this.#r()}#r(){this.element.style.margin="0";let[e,t]=[this.#e.session.card,this.element].map(s=>s.getBoundingClientRect());!e||!t||(this.element.style.margin=`${Math.max(0,e.top-t.top)}px 0 0 ${-Math.max(0,t.right-e.right)}px`)}};var yn=.2,fs="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",qe=class{element;caption=p("div",{class:"row"});geometry;form;onChange=()=>{};drifted=!1;#e;#s=p("canvas",{tabindex:"0",role:"img","aria-label":fs,"aria-busy":"true"});#n=p("div",{class:"scale"});#t=[p("div",{class:"ticks down"}),p("div",{class:"ticks along"})];#o;#r=z(()=>this.#w());#i;#a;#u;#m=[0,1];#l;#c=!1;#p=0;constructor(e,t){this.#e=e,this.form=`${e.layout.form} ${e.isImage}`,this.geometry=new We(e,t);let s=e.choices.viewport;for(let r of s?.form===this.form?["rows","columns"]:[])this.geometry[r].zoom(s?.[r][0]??0,0),this.geometry[r].moveTo(s?.[r][1]??0);this.#o=new De(e);let o=p("div",{class:"pane"},this.#s,this.#n,this.#o.element);this.element=p("div",{class:"ticked"},...this.#t,o),Ee(this.#s,this),this.refresh()}get hasDrawn(){return!!this.#u}get visible(){let{rows:e,columns:t}=this.geometry,s=o=>({start:o.indexAt(0),stop:o.atHome?o.size:o.indexAt(o.pixels-.5)+1});return this.#d({rows:s(e),columns:s(t)})}refresh(){let{rows:e,columns:t}=this.geometry,s=o=>[o.atHome?0:o.scale,o.start];this.#e.choices.viewport={form:this.form,rows:s(e),columns:s(t)},this.#s.ariaBusy="true",this.#r(),this.#h()}recolour(){let e=t=>t&&{tile:t.tile,painted:lt(t.tile,this.#e)};[this.#i,this.#a]=[e(this.#i),e(this.#a)],this.refresh()}jump(){let[,e=0,t=0]=this.#b()??[];for(let[s,o]of[[this.geometry.rows,e],[this.geometry.columns,t]])s.zoom(1/0,0),s.centre(o);this.#l=void 0,this.#c=!0,this.refresh()}zoomBy(e,t,s){let[,...o]=t===void 0?[]:this.geometry.locate(t,s??0);this.geometry.zoomBy(e,...o),this.refresh()}panBy(e,t){let{rows:s,columns:o}=this.geometry;s.moveTo(s.start+t/s.scale),o.moveTo(o.start+e/o.scale),this.refresh()}reset(){this.#c=!1,this.zoomBy(0)}pointAt(e){this.#l=e,this.#c=!1,this.#h()}async pick(e,t){let[s,o]=[this.#e,this.#u],r=o&&this.#y(this.#g([e,t]),o),i=r&&await s.engine.probe(r);if(!i?.index||!r)return;s.cursor=j(r,i.index);let a=new Array(s.setup.rank).fill(0);for(let[l,c]of s.setup.axes.entries())a[c]=s.cursor[l]??null;s.session.link.state?.set("clicked",a),this.#h()}#d(e){let{layout:t}=this.#e,s=Object.entries(e).map(([o,r])=>[t.axisOf(o),r]);return t.selection(Object.fromEntries(s))}#g([e,t]){let[s,...o]=this.geometry.locate(e,t);return[s,this.geometry.rows.indexAt(o[1]),this.geometry.columns.indexAt(o[0])]}#b(){let{cursor:e,layout:t}=this.#e,s=t.axes.every((r,i)=>r.role!=="slider"||r.index===e?.[i]),o=["panels","rows","columns"].map(r=>{let i=t.axisOf(r);return i<0?0:t.position(i,e?.[i]??-1)});return e&&s&&!o.includes(void 0)?o:void 0}#y([e,t,s],{tile:o}){let r=(i,{size:a},{pool:l})=>{let c=i-i%l;return{start:c,stop:Math.min(a,c+l)}};return this.#d({panels:{start:e,stop:e+1},rows:r(t,this.geometry.rows,o.rows),columns:r(s,this.geometry.columns,o.columns)})}#x(e){let{rows:t,columns:s}=this.geometry,o=e?.tile;return o?.key===je(this.#e)&&t.isCoveredBy(o.rows)&&s.isCoveredBy(o.columns)}get#f(){let e=this.#e;return!e.session.signal.aborted&&this.form===`${e.layout.form} ${e.isImage}`}async#w(){let{atHome:e,rows:t,columns:s,panels:o}=this.geometry,r=e?this.#i:this.#a,i=mt(this.geometry)&&!r?.tile.short&&o===1;if(!this.#f||this.#x(r)&&!i)return;let a=await en(this.#e,t.stretch(yn),s.stretch(yn));if(!a||!this.#f)return;let l={tile:a,painted:lt(a,this.#e)};e?this.#i=l:this.#a=l,this.drifted||=!!a.drifted,this.#h()}#h(){this.#p||=requestAnimationFrame(()=>{this.#p=0,this.#f&&(this.#v(),this.onChange())})}#v(){let[e,t,s]=[this.#e,this.geometry,this.#s],o=[this.#i,t.atHome?void 0:this.#a].filter(f=>f!==void 0),r=o.filter(({tile:f})=>f.key===je(e)),i=r.length?r:o.slice(-1),[a,l]=[i.at(-1),this.#x(i.at(-1))];s.classList.toggle("outdated",!l),s.classList.toggle("zoomed",!t.atHome),s.ariaBusy=String(!l);let c=q(s,...t.size),[u,m,d]=["rows","columns","panels"].map(f=>e.layout.axisOf(f));if(ut(this.#t[0],e,t.panels>1?-1:u,t.rows,"top"),ut(this.#t[1],e,t.panels>1?-1:m,t.columns,"left"),!c||!a)return;a!==this.#u&&this.#M(a);let g=this.#l&&this.#g(this.#l),h=this.#b();for(let f=0;f<t.panels;f++){if(c.save(),c.translate(...t.corner(f)),c.beginPath(),c.rect(0,-t.title,t.columns.pixels,t.title+t.rows.pixels),c.clip(),t.title){let b=e.layout.indexAt(d,f);Object.assign(c,{font:"10px system-ui, sans-serif",fillStyle:J}),c.fillText(e.label(d,b)??String(b*(e.factors[d]??1)),0,-3),c.beginPath(),c.rect(0,0,t.columns.pixels,t.rows.pixels),c.clip()}t.isLine?gn(c,a,f,t,e.setup,this.#m):dn(c,i,f,t,e.layout.axisOf("colour")<0);for(let b of t.isLine?[]:[h,g])b?.[0]===f&&bn(c,b[1],b[2],t);c.restore()}this.#S(g??(this.#c?h:void 0),l?a:void 0)}#M(e){let{setup:t}=this.#e;if(this.#u=e,this.caption.replaceChildren(...ln(e.painted)),!this.geometry.isLine){this.#n.replaceChildren(...an(e.painted));return}this.#m=fn(e,t);let[s,o]=this.#m,r=[o,s].map(i=>_(t.spread,i,X(s,o,3)));this.#n.replaceChildren(...o>=s?[ct(...r)]:[])}#S(e,t){let{rows:s,columns:o}=this.geometry,[r=0,i=0,a=0]=e??[],[l,c]=[o.toPixel(a+1),s.toPixel(i+.5)],u=this.#l||l>0&&l<=o.pixels+1&&c>0&&c<=s.pixels;if(!e||!t||!u){this.#o.hide();return}let{tile:m}=t,d=(y=0)=>m.exact?.[m.at(r,i-m.rows.start,a-m.columns.start,y)],g=this.#e.layout.axisOf("colour")>=0,[h,f]=this.geometry.corner(r),b=g&&d()?[0,1,2].map(d).join(", "):d();this.#o.show(this.#y(e,t),b,h+l+6,f+Math.min(c,s.pixels))}};function xn(n,e,{pool:t,columns:s,gap:o}){let{shape:r}=e.setup,i=n.querySelector(".nbt-picture"),a=i.querySelector("img"),l=t.map((b,y)=>Math.ceil((r[y]??1)/b)),c=l.reduce((b,y)=>b*y,1),u=Math.ceil(c/s),[m,d]=["width","height"].map(b=>Number(a.getAttribute(b))),[g,h]=[(m+o)/s,(d+o)/u],f=p("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return i.append(f),Object.assign(i.style,{position:"relative",cursor:"pointer",width:"fit-content"}),a.addEventListener("click",b=>{let y=Math.floor(b.offsetX*m/a.clientWidth/g),w=Math.floor(b.offsetY*d/a.clientHeight/h)*s+y;if(w>=c)return;let v={};for(let x=l.length-1;x>=0;x--){let[S=1,A=1,M=1]=[l[x],t[x],r[x]],T=w%S*A;v[x]={start:T,stop:Math.min(M,T+A)},w=Math.floor(w/S)}gs(e,v)}),b=>{let y=b.reduce((v,x,S)=>v*(l[S]??1)+Math.floor(x/(t[S]??1)),0),w=(v,x)=>`${100*v/x}%`;Object.assign(f.style,{left:w(y%s*g,m),top:w(Math.floor(y/s)*h,d),width:w(g-o,m),height:w(h-o,d)})}}async function gs(n,e){let t=n.layout.selection(e),s=r=>{for(let[i,a]of n.layout.axes.entries())a.index=r[i]??0;n.tell("layout")};if(s(t.start),t.count.slice(0,-2).every(r=>r===1))return;let o=(await n.engine.probe(t))?.index;o&&String(n.layout.selection().start)===String(t.start)&&s(j(t,o))}var[bs,ys,xs]=[576,320,80];function wn(n){let{session:e,setup:t,choices:s}=n,{card:o,signal:r}=e,i=o.querySelector(":scope > .nbt-figure"),[a,l]=i.children;[a.slot,l.slot]=["drawing","caption"];let[c,u]=[p("slot",{name:"drawing"}),p("slot",{name:"caption"})],m=t.shape.length>2,d=()=>m&&!!t.panels&&n.layout.isUsual&&!n.isImage,g=()=>Math.max(120,Math.min(bs,(i.clientWidth||1/0)-xs)),h=()=>d()?Math.min(ys,g()):g(),f=m&&t.panels?xn(a,n,t.panels):void 0,[b,y,w,v]=[p("div",{class:"panel tools-above"}),_t(n),p("div"),p("div",{class:"row small"})],x=p("div",{class:"slice"},w),S=p("div",{class:"beside"},c,x),A=R(i,b,S,u,v,Zt(n)).shadowRoot,[M,T]=[p("code"),p("span")],N=p("span",{class:"warning"},t.local?.note??""),k,E=0,O=()=>{let me=!!(!m&&t.home&&n.layout.isUsual&&!n.isImage&&s.colouring.pooling==="largest"&&k.geometry.atHome&&s.colouring.norm==="linear"),Ue=!k.hasDrawn&&E===1&&!d();c.hidden=!(d()||Ue),w.hidden=Ue,u.hidden=!(d()||me||Ue),k.caption.hidden=M.hidden=me,M.textContent=n.name(k.visible),T.hidden=!t.current,T.className=k.drifted?"warning":"muted",T.textContent=k.drifted?"current values, changed since this card":me?"zoom shows current values":"current values"},P=()=>{E++,k=new qe(n,h()),k.onChange=O,w.replaceChildren(k.element),v.replaceChildren(k.caption,M,T,N),O()},H=()=>n.name(n.layout.selection()),I=()=>{k?.form===`${n.layout.form} ${n.isImage}`?k.refresh():P(),f?.(n.layout.axes.slice(0,-2).map(me=>me.index));let D=s.exploring||!d()?b:x;y.parentNode!==D&&D.prepend(y),d()?S.after(u,v):v.parentNode!==x&&x.append(u,v),e.link.state?.set("selection",H())},C,$=L("explore","explore",()=>{s.exploring=!s.exploring,F(),n.tell("layout")}),F=()=>{if($.ariaPressed=String(s.exploring),!s.exploring)return[C?.toolbar,C?.beside,C?.below].forEach(D=>{D?.remove()});C??=Qt(n,g),b.append(C.toolbar),S.append(C.beside),A?.append(C.below)},oe=p("span",{class:"zoom"},L("\u2212","zoom out",()=>k.zoomBy(1/3)),L("+","zoom in",()=>k.zoomBy(3)),L("fit","show the whole slice",()=>k.reset()),$);o.firstElementChild?.append(R(p("span"),oe));let V=()=>{let D=e.link.state?.get("selection");typeof D=="string"&&D&&D!==H()&&(N.textContent=nt(n,D),e.link.state?.set("selection",H()))};V(),e.link.state?.onChange("selection",V,r),n.on(["layout"],I),n.on(["colour"],()=>k.recolour()),n.on(["jump"],()=>k.jump()),o.addEventListener("pointerleave",()=>k.pointAt(),{signal:r}),F(),I();let ye=new ResizeObserver(()=>{i.clientWidth&&Math.abs(g()-Q)>8&&(Q=g(),P())}),Q=g();ye.observe(i),r.addEventListener("abort",()=>ye.disconnect())}async function vn(n,e){let{card:t}=n,s=e.picture&&await Re.open(n,e.picture);if(n.signal.aborted)return;s&&wn(s);let o=t.firstElementChild,r=Nt(n),i=e.sequences?Ct(n,e.sequences):void 0,a=t.querySelector(".nbt-tree");a&&i&&Se(n,a,i);let l=({children:[c,...u],index:m})=>{c===void 0?s?.jumpTo(m.map((d,g)=>Math.floor(d/(s.factors[g]??1)))):/^\d+$/.test(c)?i?.(Number(c)).goTo({children:u,index:m}):r.get(c)?.().goTo({children:u,index:m})};return o.querySelectorAll(".nbt-finding").forEach((c,u)=>{let m=e.findings[u];m&&W(c,"jump to it",()=>l(m))}),e.unfinished&&o.append(R(p("span"),Lt(n))),l}var Mn=Symbol.for("nbtensor.mounted");function be(n,e){n[Mn]?.stop();for(let f of n.querySelectorAll(".nbt-status"))f.remove();let t=n.innerHTML,s,o=!1,r=new AbortController,i,a=new Map,l=p("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),c=f=>{l.textContent=f,l.parentNode!==n&&n.append(l)},u=f=>{o||(o=!0,r.abort(),s?.abort(),s&&(n.innerHTML=t),n.classList.remove("nbt-live"),f?c(f):l.remove())},m=async(f,b)=>{let y=w=>!o&&(s||n.matches(":hover"))&&c(w);try{let w=await e.request(f,b,y);return o?void 0:(l.textContent="",w)}catch(w){if(!(w instanceof Y))throw w;w.final?u(w.message):o||c(w.message);return}},d=(f,b)=>{let y=be(f,{request:(w,v={},x)=>e.request("child",{key:b,method:w,params:v},x)});return s?.signal.addEventListener("abort",()=>y.stop()),y},g=async(f="open",b)=>{let y=await m(f,b);if(!y)return;y.card&&(t=ws(y.card)),(s||y.card)&&(n.innerHTML=t),s?.abort(),s=new AbortController;let w={card:n,signal:s.signal,choices:a,link:e,ask:m,reopen:g,child:d};y.kind==="memory"?At(w,y):i=await vn(w,y),o||n.classList.add("nbt-live")},h=g();return e.state?.onChange("_opening",z(g),r.signal),n[Mn]={stop:u},{stop:u,goTo:f=>{h.then(()=>i?.(f))}}}function ws(n){let e=p("template");return e.innerHTML=n,e.content.firstElementChild?.innerHTML??""}function Ci(n,e){for(let t of document.getElementsByClassName(n))be(t,dt(e))}var Pi=()=>{let n;return{initialize({model:e}){let t=new AbortController;return n=new xe(e,t.signal),e.get("_token")&&ht(n,e.get("_token"),be,t.signal),()=>t.abort()},render({model:e,el:t}){return ft(n,t,e,be)}}};export{Pi as default,Ci as embed};
